package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

func newMergeCommand(a *app) *cobra.Command {
	var out runOutput
	cmd := &cobra.Command{
		Use:   "merge RUN... --out RUN",
		Short: "Join the shards of a run that several machines made",
		Long: `Merge joins the RUNs that 'spillway run --shard I/N' wrote into one, on a common
time line. It refuses if a shard is missing or repeated, or if the shards differ
in scenario, seed, API or model. If any shard is incomplete, so is the result.`,
		Example: "  spillway merge runs/shard-* --out runs/all",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if err := out.check(); err != nil {
				return err
			}
			shards := make([]*record.Run, len(dirs))
			var legend strings.Builder
			for i, dir := range dirs {
				shard, err := record.Open(dir)
				if err != nil {
					return badInput(err)
				}
				if err := cmd.Context().Err(); err != nil {
					return err
				}
				shards[i] = shard
				fmt.Fprintf(&legend, "\n  run %d is %s", i+1, dir)
			}
			run, err := record.Merge(shards)
			if err != nil {
				return badInput(fmt.Errorf("%w%s", err, legend.String()))
			}
			var targets record.Targets
			if len(run.Scenario) > 0 {
				s, err := scenarios.Parse(dirs[0]+": the run's scenario", run.Scenario)
				if err != nil {
					return badInput(err)
				}
				targets = model.Targets(s)
			}
			return out.save(a, run, targets)
		},
	}
	out.addFlags(cmd)
	return cmd
}
