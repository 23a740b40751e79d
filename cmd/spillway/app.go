package main

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

// app is what every command shares. Results go to stdout; progress, warnings
// and errors go to stderr.
type app struct {
	stdout, stderr io.Writer
	args           []string
}

// execute runs one command line and returns its exit code.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr, args: args}
	root := newRootCommand(a)

	// Cobra's errors have no type, but all of them come before RunE.
	started := false
	for _, cmd := range root.Commands() {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				return run(cmd, args)
			}
		}
	}
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		err = usageError(cmd, err)
	}
	code := exitCode(err)
	switch code {
	case exitDone, exitGateFailed:
	case exitInterrupted:
		fmt.Fprintln(stderr, "spillway: interrupted")
	default:
		fmt.Fprintln(stderr, "spillway:", printable(err.Error()))
	}
	return code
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

// printable replaces the control characters of a message, which may quote a
// file or a server, so that they cannot drive the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellJoin writes arguments so that a POSIX shell reads them back unchanged.
func shellJoin(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if !shellSafe.MatchString(arg) {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
