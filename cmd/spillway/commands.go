package main

import "github.com/spf13/cobra"

func commands(a *app) []*cobra.Command {
	return []*cobra.Command{
		newDemoCommand(a),
		newInitCommand(a),
		newReportCommand(a),
		newRunCommand(a),
		newImportCommand(a),
		newMergeCommand(a),
		newFitCommand(a),
		newPredictCommand(a),
		newPlanCommand(a),
		newSweepCommand(a),
		newCacheCommand(a),
		newGateCommand(a),
		newServeCommand(a),
	}
}
