package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports"
)

type planFlags struct {
	deployment, html string
	sets             []string
	json             bool
	target           *target
}

func newPlanCommand(a *app) *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "plan SCENARIO --deployment DEPLOYMENT | --url URL",
		Short: "Say which queue limit and host cache size to set",
		Long: `Print the flags that keep the scenario's TTFT target, also under sustained
overload, with the result that will follow and what is wrong with the current
settings. An SLO that cannot be met is explained, and the exit code is still 0.

With --url, first load that server for about --budget and fit a deployment to
it. --deployment and --set then give what is already known, such as its memory.`,
		Example: `  spillway plan burst --set prefill.tokens_per_s=3300
  spillway plan examples/agents.yaml --deployment examples/colocated.yaml --html plan.html
  spillway plan chat --url http://127.0.0.1:30000 --set slo.ttft_p99=5s --set host.memory_gb=240`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeScenario,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.plan(cmd.Context(), args[0], f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.deployment, "deployment", "", "deployment `FILE` to plan for")
	flags.StringVar(&f.html, "html", "", "also write a report to `FILE`")
	flags.BoolVar(&f.json, "json", false, "print one JSON document")
	addSetFlag(cmd, &f.sets)
	f.target = addCalibrationFlags(cmd)
	return cmd
}

func (a *app) plan(ctx context.Context, scenario string, f planFlags) error {
	s, d, err := a.inputs(scenario, f.deployment, f.sets)
	if err != nil {
		return err
	}
	progress := a.progress()
	advice, err := plan.Advise(ctx, s, d, plan.Options{Progress: func(step string) { progress.Update("plan: %s", step) }})
	progress.Done()
	if err != nil {
		return badInput(err)
	}
	if f.json {
		err = reports.WriteJSON(a.stdout, advice)
	} else {
		err = errors.Join(reports.WritePlan(a.stdout, advice), reports.WriteWarnings(a.stderr, advice.Warnings))
	}
	return errors.Join(err, a.writePage(f.html, reports.Page{Title: "Plan for " + s.Name, Scenario: s, Deployment: d, Plan: advice}))
}

// writePage writes an HTML report, if a path is given.
func (a *app) writePage(path string, page reports.Page) error {
	if path == "" {
		return nil
	}
	page.Command, page.Version = a.commandLine(), version()
	return writeFile(path, func(w io.Writer) error { return reports.WriteHTML(w, page) })
}
