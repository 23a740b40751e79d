package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/reports/gate"
)

type gateFlags struct {
	tolerance            string
	baselines, sets      []string
	junit, markdown      string
	allowDifferent, json bool
}

func newGateCommand(a *app) *cobra.Command {
	var f gateFlags
	cmd := &cobra.Command{
		Use:   "gate RUN",
		Short: "Check a run against its SLO and a baseline, for CI",
		Long: `Checks a measured, imported or predicted run against the slo of its scenario, and
against any baseline runs. Several baselines are pooled, and also show a slow
decline. It exits with 0 if every check passes, and 3 if any fails or the run is
too poor to judge.`,
		Example: `  spillway gate runs/today
  spillway gate runs/today --set slo.ttft_p99=10s --set slo.max_rejected=1%
  spillway gate runs/today --baseline runs/release --junit gate.xml --markdown gate.md
  spillway gate runs/thu --baseline runs/mon --baseline runs/tue --baseline runs/wed`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd.Flags()); err != nil {
				return badInput(err)
			}
			return a.gate(cmd.Context(), args[0], f)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.baselines, "baseline", nil,
		"also compare with this earlier `RUN` of the same scenario; several are pooled")
	flags.StringVar(&f.tolerance, "tolerance", units.Share(gate.DefaultTolerance),
		"the `SHARE` by which the server may be slower than the baseline's")
	flags.BoolVar(&f.allowDifferent, "allow-different", false, "compare even if the baseline is of another scenario")
	flags.StringArrayVar(&f.sets, "set", nil,
		"set a limit, as `slo.KEY=VALUE` or streams.NAME.slo.KEY=VALUE (repeatable)")
	flags.StringVar(&f.junit, "junit", "", "also write JUnit XML to `FILE`")
	flags.StringVar(&f.markdown, "markdown", "", "also write a job summary in Markdown to `FILE`")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	return cmd
}

func (f gateFlags) check(flags *pflag.FlagSet) error {
	// An unset CI variable must not turn a part of the gate off.
	for _, name := range []string{"baseline", "junit", "markdown"} {
		if slices.Contains(valuesOf(flags, name), "") {
			return fmt.Errorf("--%s is empty: give a path, or leave the flag out", name)
		}
	}
	tunesComparison := flags.Changed("tolerance") || f.allowDifferent
	if tunesComparison && len(f.baselines) == 0 {
		return errors.New("--tolerance and --allow-different apply to a comparison: give --baseline")
	}
	return nil
}

func (a *app) gate(ctx context.Context, dir string, f gateFlags) error {
	defer keepHeapTight()()
	verdict, err := f.evaluate(ctx, dir)
	if err != nil {
		return badInput(err)
	}

	// The verdict comes first, so that a file that cannot be written does not hide it.
	out := a.newResult()
	if f.json {
		out.printJSON(verdict)
	} else {
		out.print(rendered(reports.WriteGate, verdict))
		out.warn(verdict.Warnings)
	}
	out.writeFile(f.junit, rendered(reports.WriteGateJUnit, verdict))
	out.writeFile(f.markdown, rendered(reports.WriteGateMarkdown, verdict))
	if err := out.publish(ctx); err != nil {
		return err
	}
	if !verdict.Passed {
		return errGateFailed
	}
	return nil
}

func (f gateFlags) evaluate(ctx context.Context, dir string) (*gate.Result, error) {
	tolerance, err := units.ParseShare(f.tolerance)
	if err != nil {
		return nil, fmt.Errorf("--tolerance: %w", err)
	}
	run, err := record.OpenPacked(ctx, dir)
	if err != nil {
		return nil, err
	}
	options := gate.Options{Sets: f.sets, Tolerance: tolerance, AllowDifferent: f.allowDifferent}
	for _, path := range f.baselines {
		baseline, err := record.OpenPacked(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("--baseline: %w", err)
		}
		options.Baselines = append(options.Baselines, baseline)
	}
	return gate.EvaluateContext(ctx, run, options)
}
