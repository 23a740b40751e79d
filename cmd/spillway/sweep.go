package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports"
)

type sweepFlags struct {
	inputFlags
	vary, prices []string
	csv, html    string
	json         bool
}

func newSweepCommand(a *app) *cobra.Command {
	var f sweepFlags
	cmd := &cobra.Command{
		Use:   "sweep SCENARIO --deployment DEPLOYMENT --vary KEY=A,B,C ...",
		Short: "Predict a grid of what-ifs, and mark the cheapest that meets the SLO",
		Long: `Predict every combination of the varied keys, which may be any of the scenario
or the deployment. All points use the same random draws, and the cheapest is then
confirmed on fresh ones.

Values are a list of values and ranges:
  4,8,16          a list
  1..32           every whole number
  10s..60s:10s    in steps
  1k..64k:x2      each twice the last`,
		Example: `  spillway sweep burst --set prefill.tokens_per_s=3300 --vary max_queued_requests=1..8
  spillway sweep examples/agents.yaml --deployment examples/colocated.yaml \
    --vary replicas=1..3 --vary hicache.size_gb=0,25,50 --csv grid.csv --html grid.html`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.sweep(cmd.Context(), args[0], f)
		},
	}
	f.declare(cmd, "to start from")
	addPriceFlag(cmd, &f.prices)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.vary, "vary", nil,
		"a key and the values to try, as `KEY=A,B,C` or KEY=FROM..TO:STEP (repeatable)")
	flags.StringVar(&f.csv, "csv", "", "also write the points as CSV to `FILE`")
	flags.StringVar(&f.html, "html", "", "also write a page with a control for each key to `FILE`")
	flags.BoolVar(&f.json, "json", false, "print one JSON document")
	return cmd
}

func (a *app) sweep(ctx context.Context, scenario string, f sweepFlags) error {
	if len(f.vary) == 0 {
		return badInput(errors.New("say what to vary, such as --vary max_queued_requests=4,8,16"))
	}
	axes, axesErr := parseAxes(f.vary)
	prices, pricesErr := parsePrices(f.prices)
	if err := errors.Join(axesErr, pricesErr); err != nil {
		return badInput(err)
	}
	s, d, err := f.load(ctx, scenario)
	if err != nil {
		return err
	}
	progress := a.progress()
	showPoints := func(done, total int) {
		progress.Update("sweep: %s of %s points", units.Count(done), units.Count(total))
	}
	options := plan.SweepOptions{Progress: showPoints, Prices: prices, Explain: f.html != ""}
	sweep, err := plan.RunSweep(ctx, s, d, axes, options)
	progress.Done()
	if err != nil {
		return badInput(err)
	}

	out := a.newResult()
	if f.json {
		out.printJSON(sweep)
	} else {
		out.print(rendered(reports.WriteSweep, sweep))
		out.warn(sweep.Warnings)
	}
	out.writeFile(f.csv, rendered(reports.WriteSweepCSV, sweep))
	out.writePage(ctx, f.html, reports.Page{Title: "Sweep of " + s.Name, Scenario: s, Deployment: d, Sweep: sweep})
	return out.publish(ctx)
}

func parseAxes(vary []string) ([]plan.Axis, error) {
	axes := make([]plan.Axis, len(vary))
	for i, text := range vary {
		var err error
		if axes[i], err = plan.ParseAxis(text); err != nil {
			return nil, fmt.Errorf("--vary %w", err)
		}
	}
	return axes, nil
}
