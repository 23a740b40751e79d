package main

import "github.com/spf13/cobra"

func commands(a *app) []*cobra.Command {
	return []*cobra.Command{
		newInitCommand(a),
		newRunCommand(a),
		newServeCommand(a),
	}
}
