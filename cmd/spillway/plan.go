package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/scenarios"
)

type planFlags struct {
	deployment, html, out string
	sets                  []string
	overwrite, json       bool
	replications          int
	target                *target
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
	flags.StringVar(&f.out, "out", "", "with --url, save the fitted deployment to `FILE`, to plan again without measuring")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace an --out that was written by hand")
	flags.IntVar(&f.replications, "replications", 0, "draws behind the bound on each limit (default: 4 to 20, fewer for a large scenario)")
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
	var fitted *model.Fitted
	if f.target.url != "" {
		if fitted, err = a.fitForPlan(ctx, s, d, f); err != nil {
			return err
		}
		d = fitted.Deployment
	} else if f.out != "" {
		return badInput(errors.New("--out saves the deployment that --url fits: add --url, or use --html for a report"))
	}

	progress := a.progress()
	advice, err := plan.Advise(ctx, s, d, plan.Options{
		Replications: f.replications,
		Progress:     func(step string) { progress.Update("plan: %s", step) },
	})
	progress.Done()
	if err != nil {
		return badInput(err)
	}
	if fitted != nil {
		advice.Warnings = append(advice.Warnings, fitted.Warnings...)
	}
	return errors.Join(
		a.printPlan(advice, fitted, f.json),
		a.writePage(f.html, reports.Page{Title: "Plan for " + s.Name, Scenario: s, Deployment: d, Plan: advice}))
}

// fitForPlan finds what mistakes it can before it loads the server.
func (a *app) fitForPlan(ctx context.Context, s *scenarios.Scenario, known *model.Deployment, f planFlags) (*model.Fitted, error) {
	asFit := fitFlags{out: f.out, overwrite: f.overwrite, target: f.target}
	if err := errors.Join(plan.Check(s, known, plan.Options{Replications: f.replications}), asFit.check(nil)); err != nil {
		return nil, badInput(err)
	}
	fitted, _, err := a.fitURL(ctx, f.target, s, known)
	if err == nil && f.out != "" {
		err = writeDeployment(f.out, fitted.Deployment)
	}
	return fitted, err
}

func (a *app) printPlan(advice *plan.Advice, fitted *model.Fitted, asJSON bool) error {
	if asJSON {
		return reports.WriteJSON(a.stdout, struct {
			*plan.Advice
			Fit *model.Fitted `json:"fit,omitempty"`
		}{advice, fitted})
	}
	err := reports.WritePlan(a.stdout, advice)
	if fitted != nil {
		fmt.Fprintln(a.stdout, "\nThe server, as measured")
		err = errors.Join(err, reports.WriteFit(a.stdout, fitted))
	}
	return errors.Join(err, reports.WriteWarnings(a.stderr, advice.Warnings))
}

// writePage writes an HTML report, if a path is given.
func (a *app) writePage(path string, page reports.Page) error {
	if path == "" {
		return nil
	}
	page.Command, page.Version = a.commandLine(), version()
	return writeFile(path, func(w io.Writer) error { return reports.WriteHTML(w, page) })
}
