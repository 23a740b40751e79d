package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/cmd/spillway/internal/holdout"
	"github.com/spillway-llm/spillway/cmd/spillway/internal/rollout"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
)

type planFlags struct {
	inputFlags
	target                *target
	html, out, rollout    string
	replications, proxies int
	overwrite, json       bool
}

// planDocument is what plan --json prints.
type planDocument struct {
	*plan.Advice
	Rollout rollout.Steps  `json:"rollout"`
	Fit     *model.Fitted  `json:"fit,omitempty"`
	Check   *holdout.Check `json:"check,omitempty"` // of the fit, with --url
}

func newPlanCommand(a *app) *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "plan SCENARIO|RUN [--deployment DEPLOYMENT | --url URL]",
		Short: "Say which queue limit, host cache size and other flags to set",
		Long: `Print the flags that serve the most requests within the SLO, on the scenario and
in sustained overload, with the result that will follow. If the present settings
are best, it says so. An SLO that cannot be met is explained, and the exit code
is still 0.

Given a RUN, plan for its load. Unless the prefill rate is given, the server is
fitted from that run. With --url, first load that server for about --budget and
fit it. --deployment, --launch and --set then give what is already known.`,
		Example: `  spillway plan burst --set prefill.tokens_per_s=3300
  spillway plan examples/agents.yaml --deployment examples/colocated.yaml --html plan.html
  spillway plan burst --launch 'vllm serve MODEL --max-num-seqs 64' --set prefill.tokens_per_s=8000
  spillway plan runs/outage --launch @serve.sh --set slo.ttft_p99=5s --rollout rollout
  spillway plan chat --url http://127.0.0.1:30000 --set slo.ttft_p99=5s --set host.memory_gb=240`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.plan(cmd.Context(), args[0], f)
		},
	}
	f.target = addCalibrationFlags(cmd)
	f.declare(cmd, "to plan for")
	flags := cmd.Flags()
	flags.StringVar(&f.html, "html", "", "also write a report to `FILE`")
	flags.StringVar(&f.out, "out", "",
		"with --url or a RUN, save the fitted deployment to `FILE`, to plan again without measuring")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace an --out that was written by hand")
	flags.IntVar(&f.replications, "replications", 0,
		"draws on which the best settings are compared (default: up to 20, fewer for a large scenario)")
	flags.StringVar(&f.rollout, "rollout", "", "write alert rules, and the limit for each kind of gateway, to `DIR`")
	flags.IntVar(&f.proxies, "proxies", 1,
		"with --rollout, the gateway's replicas or processes, which each count alone")
	flags.BoolVar(&f.json, "json", false, "print one JSON document")
	return cmd
}

func (a *app) plan(ctx context.Context, source string, f planFlags) error {
	in, err := f.read(ctx, source)
	if err == nil {
		err = f.check(in)
	}
	if err != nil {
		return badInput(err)
	}
	fitted, check, err := a.fitForPlan(ctx, in, f)
	if err != nil {
		return err
	}
	if fitted != nil {
		in.deployment = fitted.Deployment
	}
	advice, err := a.advise(ctx, in, f)
	if err != nil {
		return badInput(err)
	}
	if fitted != nil {
		advice.Warnings = append(advice.Warnings, fitted.Warnings...)
	}
	commands, err := launchCommands(f.launch)
	if err != nil {
		return badInput(err)
	}

	planned := rollout.Plan{Advice: advice, Scenario: in.scenario, Deployment: in.deployment, Proxies: f.proxies}
	document := planDocument{advice, planned.Steps(commands, f.loadTest(source, in)), fitted, check}
	out := a.planResult(document, f.json)
	if f.rollout != "" {
		for _, file := range planned.Files() {
			out.writeFile(filepath.Join(f.rollout, file.Name), literal(file.Text))
		}
		out.notef("Wrote the alert rules and the gateways' limits to %s.\n", reports.Plain(f.rollout))
	}
	page := reports.Page{Title: "Plan for " + in.scenario.Name, Scenario: in.scenario, Deployment: in.deployment}
	page.Plan = advice
	out.writePage(ctx, f.html, page)
	return out.publish(ctx)
}

// fits reports whether the server's costs must be found first.
func (f planFlags) fits(in planInputs) bool {
	return f.target.url != "" || in.run != nil && in.deployment.Prefill.TokensPerS == 0
}

// check finds what mistakes it can before a server is loaded.
func (f planFlags) check(in planInputs) error {
	switch {
	case f.out != "" && !f.fits(in):
		return errors.New("--out saves the deployment that is fitted to --url or to a RUN: " +
			"add --url, or use --html for a report")
	case f.proxies < 1:
		return fmt.Errorf("--proxies %d: give 1 or more", f.proxies)
	}
	return errors.Join(
		plan.Check(in.scenario, in.deployment, plan.Options{Replications: f.replications}),
		checkFittedPath(f.out, f.overwrite),
	)
}

// fitForPlan returns nil if there is nothing to fit. It saves the fit at once, so that the measurement outlives a
// plan that fails or is interrupted.
func (a *app) fitForPlan(
	ctx context.Context, in planInputs, f planFlags,
) (fitted *model.Fitted, check *holdout.Check, err error) {
	switch {
	case !f.fits(in):
		return nil, nil, nil
	case f.target.url != "":
		var live liveFit
		live, err = a.fitURL(ctx, f.target, in.scenario, in.deployment)
		fitted, check = live.fitted, live.check
	default:
		fitted, err = model.FitContext(ctx, []*record.Run{in.run}, in.deployment)
		err = badInput(err)
	}
	if err != nil {
		return nil, nil, err
	}
	out := a.newResult()
	out.writeFile(f.out, fittedFile(fitted.Deployment, f.out))
	return fitted, check, out.publish(ctx)
}

func (a *app) advise(ctx context.Context, in planInputs, f planFlags) (*plan.Advice, error) {
	var options plan.Options
	if in.sameLoad {
		var err error
		if options, err = checkedAgainst(ctx, in.run, in.scenario); err != nil {
			return nil, err
		}
	}
	progress := a.progress()
	defer progress.Done()
	options.Replications, options.Gateway, options.Bounds = f.replications, f.rollout != "", f.html != ""
	options.Progress = func(step string) { progress.Update("plan: %s", step) }
	advice, err := plan.Advise(ctx, in.scenario, in.deployment, options)
	if err == nil && in.run != nil {
		advice.Warnings = append(advice.Warnings, in.run.Warnings...)
	}
	return advice, err
}

// loadTest gives the arguments with which run sends the load that was planned for.
func (f planFlags) loadTest(source string, in planInputs) []string {
	args := []string{source}
	if in.run != nil {
		args = []string{"SCENARIO"} // a RUN holds no text to send
	}
	for _, set := range f.scenarioSets() {
		args = append(args, "--set", redactSet(set))
	}
	return args
}

// planResult shows the advice, how to apply it, and the fit if there was one.
func (a *app) planResult(document planDocument, asJSON bool) *result {
	out := a.newResult()
	if asJSON {
		out.printJSON(document)
		return out
	}
	out.print(rendered(reports.WritePlan, document.Advice))
	out.printf("%s", printable(document.Rollout.Text()))
	if document.Fit != nil {
		out.printf("\nThe server, as measured\n")
		out.print(rendered(reports.WriteFit, document.Fit))
		out.print(checkText(document.Check))
	}
	out.warn(document.Warnings)
	return out
}
