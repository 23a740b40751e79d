package main

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/spf13/cobra"
)

// app is what every command shares.
type app struct {
	args   []string
	stdout io.Writer // for results
	stderr io.Writer // for progress, warnings and errors
	inputs []string  // the paths that no output may replace

	// writing is held while the end of the process would leave a file or a RUN half written.
	writing sync.Mutex
}

func commands(a *app) []*cobra.Command {
	return []*cobra.Command{
		newDemoCommand(a),
		newInitCommand(a),
		newReportCommand(a),
		newRunCommand(a),
		newImportCommand(a),
		newMergeCommand(a),
		newObserveCommand(a),
		newFitCommand(a),
		newPredictCommand(a),
		newPlanCommand(a),
		newSweepCommand(a),
		newSizeCommand(a),
		newCacheCommand(a),
		newGateCommand(a),
		newServeCommand(a),
	}
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "spillway",
		Short: "Measure an LLM server and say which queue limit and host cache size to set",
		Long: `Spillway measures an LLM server, fits a queueing model to what it measured, and
says which queue limit and host cache size to set, with the TTFT and rejection
rate that will follow.

Exit codes: 0 done, 1 could not run, 2 bad usage or input, 3 gate failed,
130 interrupted.`,
		Example: `  spillway demo                                          the whole job, on a simulated server
  spillway plan burst --set prefill.tokens_per_s=3300    advice from one number
  spillway plan burst --url http://127.0.0.1:30000       advice from measuring a server`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("spillway {{.Version}}\n")
	root.AddCommand(commands(a)...)
	addHelp(root)
	return root
}

// execute runs the command line, prints its error if it has one, and returns the exit code.
func (a *app) execute(ctx context.Context) int {
	err := a.dispatch(ctx)
	code := exitCode(err)
	if code == exitBadInput && ctx.Err() != nil {
		// The same Ctrl-C has ended the program that fed our pipe, in the middle of a line.
		code = exitInterrupted
	}
	switch code {
	case exitDone, exitGateFailed: // the result says it all
	case exitInterrupted:
		fmt.Fprintln(a.stderr, "spillway: interrupted")
	default:
		fmt.Fprintln(a.stderr, "spillway:", printable(err.Error()))
	}
	return code
}

// dispatch runs the command that the arguments name. Cobra's own errors have no type, so they
// are known by coming before the command starts.
func (a *app) dispatch(ctx context.Context) error {
	root := newRootCommand(a)
	started := false
	for _, cmd := range root.Commands() {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				if err := a.checkOutputs(cmd, args); err != nil {
					return badInput(err)
				}
				return run(cmd, args)
			}
		}
	}
	root.SetArgs(append([]string{}, a.args...)) // nil would mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		return usageError(cmd, err)
	}
	return err
}
