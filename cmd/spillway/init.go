package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/scenarios"
)

func newInitCommand(a *app) *cobra.Command {
	var (
		out       string
		overwrite bool
	)
	builtins := strings.Join(scenarios.Builtins(), ", ")
	cmd := &cobra.Command{
		Use:   "init [NAME]",
		Short: "Write a commented built-in scenario, to edit",
		Long:  "Write a commented built-in scenario to NAME.yaml, to edit.\n\nNAME is one of " + builtins + ". The default is burst.",
		Example: `  spillway init
  spillway init agents --out support-bot.yaml
  spillway init chat --out -`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(scenarios.Builtins(), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(_ *cobra.Command, args []string) error {
			name := "burst"
			if len(args) > 0 {
				name = strings.TrimSuffix(args[0], ".yaml")
			}
			text, ok := scenarios.Builtin(name)
			if !ok {
				return badInput(fmt.Errorf("there is no built-in scenario %q: choose one of %s, and name the file with --out", name, builtins))
			}
			if out == "" {
				out = name + ".yaml"
			}
			return a.writeScenario(out, text, overwrite)
		},
	}
	cmd.Flags().StringVarP(&out, "out", "o", "", "`FILE` to write, or - for standard output (default NAME.yaml)")
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "replace the file if it exists")
	return cmd
}

func (a *app) writeScenario(path string, text []byte, overwrite bool) error {
	write := func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	}
	if path == "-" {
		return write(a.stdout)
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !overwrite {
		return badInput(errors.New(path + " exists: name another file with --out, or add --overwrite"))
	}
	if err := writeFile(path, write); err != nil {
		return err
	}
	next := shellJoin([]string{"spillway", "plan", path, "--url", "http://127.0.0.1:30000"})
	_, err := fmt.Fprintf(a.stdout, "Wrote %s. Edit it, then get advice for your server with:\n  %s\n", printable(path), printable(next))
	return err
}
