package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addHelp adds cobra's help and completion commands. As they come, they exit
// with 0 for a name that they do not know.
func addHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.Use = "completion bash|zsh|fish|powershell"
			cmd.Example = "  source <(spillway completion bash)"
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}

	help := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		// Hiding a switch's other methods keeps pflag from listing it as --json[=true|false].
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if f.Value.Type() == "bool" {
				f.Value = struct{ pflag.Value }{f.Value}
			}
		})
		help(cmd, args)
	})
}

func usageError(cmd *cobra.Command, err error) error {
	message := strings.TrimSpace(err.Error())
	if strings.Contains(message, "arg(s)") {
		message = fmt.Sprintf("%s cannot take %d arguments", cmd.Name(), cmd.Flags().NArg())
		if cmd.Flags().NArg() == 0 {
			message = cmd.Name() + " needs an argument"
		}
	}
	if cmd.HasParent() {
		message += "\nUsage: " + cmd.UseLine()
	}
	return badInput(fmt.Errorf("%s\nRun '%s --help' for more", message, cmd.CommandPath()))
}
