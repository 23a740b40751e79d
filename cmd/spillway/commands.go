package main

import "github.com/spf13/cobra"

func commands(a *app) []*cobra.Command {
	return []*cobra.Command{
		newInitCommand(a),
		newReportCommand(a),
		newRunCommand(a),
		newFitCommand(a),
		newPredictCommand(a),
		newGateCommand(a),
		newServeCommand(a),
	}
}
