package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/reports/gate"
)

type gateFlags struct {
	baseline, tolerance string
	junit, markdown     string
	json                bool
	options             gate.Options
}

func newGateCommand(a *app) *cobra.Command {
	var f gateFlags
	cmd := &cobra.Command{
		Use:   "gate RUN",
		Short: "Check a run against its SLO and a baseline, for CI",
		Long: `Checks a measured, imported or predicted run against the slo of its scenario, and
against a baseline run if one is given. It exits with 0 if every check passes,
and 3 if any fails or the run is too poor to judge.`,
		Example: `  spillway gate runs/today
  spillway gate runs/today --set slo.ttft_p99=10s --set slo.max_rejected=1%
  spillway gate runs/today --baseline runs/release --junit gate.xml --markdown gate.md`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd); err != nil {
				return badInput(err)
			}
			result, err := f.evaluate(args[0])
			if err != nil {
				return badInput(err)
			}
			return f.write(a, result)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.baseline, "baseline", "", "also compare with this earlier `RUN` of the same scenario")
	flags.StringVar(&f.tolerance, "tolerance", units.Share(gate.DefaultTolerance), "the `SHARE` by which the server may be slower than the baseline's")
	flags.BoolVar(&f.options.AllowDifferent, "allow-different", false, "compare even if the baseline is of another scenario")
	flags.StringArrayVar(&f.options.Sets, "set", nil, "set a limit, as `slo.KEY=VALUE` or streams.NAME.slo.KEY=VALUE (repeatable)")
	flags.StringVar(&f.junit, "junit", "", "also write JUnit XML to `FILE`")
	flags.StringVar(&f.markdown, "markdown", "", "also write a job summary in Markdown to `FILE`")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	return cmd
}

func (f *gateFlags) check(cmd *cobra.Command) (err error) {
	given := cmd.Flags().Changed
	// An unset CI variable must not turn a part of the gate off.
	for _, flag := range [][2]string{{"baseline", f.baseline}, {"junit", f.junit}, {"markdown", f.markdown}} {
		if given(flag[0]) && flag[1] == "" {
			return fmt.Errorf("--%s is empty: give a path, or leave the flag out", flag[0])
		}
	}
	if f.baseline == "" && (given("tolerance") || f.options.AllowDifferent) {
		return errors.New("--tolerance and --allow-different apply to a comparison: give --baseline")
	}
	if f.junit != "" && f.junit == f.markdown {
		return errors.New("--junit and --markdown name the same file")
	}
	if f.options.Tolerance, err = units.ParseShare(f.tolerance); err != nil {
		return fmt.Errorf("--tolerance: %w", err)
	}
	return nil
}

func (f *gateFlags) evaluate(path string) (*gate.Result, error) {
	run, err := record.Open(path)
	if err != nil {
		return nil, err
	}
	if f.baseline != "" {
		if f.options.Baseline, err = record.Open(f.baseline); err != nil {
			return nil, fmt.Errorf("--baseline: %w", err)
		}
	}
	return gate.Evaluate(run, f.options)
}

// write prints the verdict first, so that a file that cannot be written does not hide it.
func (f *gateFlags) write(a *app, result *gate.Result) (err error) {
	if f.json {
		err = reports.WriteJSON(a.stdout, result)
	} else {
		err = errors.Join(reports.WriteGate(a.stdout, result), reports.WriteWarnings(a.stderr, result.Warnings))
	}
	if f.junit != "" {
		err = errors.Join(err, writeFile(f.junit, func(w io.Writer) error { return reports.WriteGateJUnit(w, result) }))
	}
	if f.markdown != "" {
		err = errors.Join(err, writeFile(f.markdown, func(w io.Writer) error { return reports.WriteGateMarkdown(w, result) }))
	}
	if err == nil && !result.Passed {
		return errGateFailed
	}
	return err
}
