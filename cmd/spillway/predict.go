package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/scenarios"
)

// closedFormLimit is the most attempts for which the closed-form view is worth one more draw.
const closedFormLimit = 200_000

type predictFlags struct {
	deployment, out string
	sets            []string
	replications    int
	overwrite, json bool
}

func newPredictCommand(a *app) *cobra.Command {
	var f predictFlags
	cmd := &cobra.Command{
		Use:   "predict SCENARIO|RUN --deployment DEPLOYMENT",
		Short: "Predict what a scenario will measure, with no server",
		Long: `Simulate a scenario on a deployment in virtual time, and print what run would measure.
Given a RUN, replay its load without reading its timings, and print predicted beside measured.`,
		Example: `  spillway predict examples/burst.yaml --deployment examples/colocated.yaml
  spillway predict chat --set prefill.tokens_per_s=8000 --set decode.step=20ms --set load=2
  spillway predict runs/tuesday --deployment fitted.yaml`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeScenario,
		RunE:              func(_ *cobra.Command, args []string) error { return a.predict(args[0], f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.deployment, "deployment", "", "deployment `FILE` to simulate")
	flags.StringVar(&f.out, "out", "", "save the prediction as a `RUN`, for gate and report")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace the RUN at --out")
	flags.IntVar(&f.replications, "replications", 0, "draws behind the intervals (default: 39, or fewer for a large scenario)")
	flags.BoolVar(&f.json, "json", false, "print one JSON document")
	addSetFlag(cmd, &f.sets)
	return cmd
}

func (a *app) predict(source string, f predictFlags) error {
	s, d, measured, err := a.predictInputs(source, f)
	if err != nil {
		return badInput(err)
	}
	if f.out != "" {
		if err := record.CheckOut(f.out, f.overwrite); err != nil {
			return badInput(err)
		}
	}
	p, err := model.Predict(s, d, model.PredictOptions{Replications: f.replications, Keep: f.out != ""})
	if err != nil {
		return badInput(err)
	}
	if f.out != "" {
		p.Run.Command = a.commandLine()
		if err := p.Run.Save(f.out, f.overwrite); err != nil {
			return err
		}
	}
	document := struct {
		*model.Prediction
		Measured   *record.Summary   `json:"measured,omitempty"`
		ClosedForm *model.ClosedForm `json:"closed_form,omitempty"`
	}{Prediction: p}
	if p.Requests <= closedFormLimit {
		document.ClosedForm, _ = model.ClosedFormOfScenario(s, d) // Predict has warned of what it lacks
	}
	if measured != nil {
		document.Measured = new(measured.Summary(model.Targets(s)))
	}
	if f.json {
		return reports.WriteJSON(a.stdout, document)
	}
	if measured != nil {
		err = reports.WriteComparison(a.stdout, *document.Measured, p.Summary)
	} else {
		err = reports.WriteSummary(a.stdout, s.Name, p.Summary)
	}
	fmt.Fprintln(a.stdout)
	return errors.Join(err, reports.WritePrediction(a.stdout, p), reports.WriteClosedForm(a.stdout, s.Name, document.ClosedForm),
		reports.WriteWarnings(a.stderr, p.Warnings))
}

// predictInputs also returns the run, if source is one.
func (a *app) predictInputs(source string, f predictFlags) (*scenarios.Scenario, *model.Deployment, *record.Run, error) {
	forScenario, forDeployment := splitSets(f.sets)
	if f.deployment == "" && len(forDeployment) == 0 {
		return nil, nil, nil, errors.New("say what to simulate: --deployment FILE, or keys such as --set prefill.tokens_per_s=3300")
	}
	_, builtin := scenarios.Builtin(source)
	if info, err := os.Stat(source); !record.IsRun(source) && (err != nil || !info.IsDir() || builtin) {
		s, d, err := a.inputs(source, f.deployment, f.sets)
		return s, d, nil, err
	}
	run, err := record.Open(source)
	if err != nil {
		return nil, nil, nil, err
	}
	s, err := model.Replay(run)
	if err == nil && len(forScenario) > 0 {
		s, err = s.With(forScenario...)
	}
	if err != nil {
		return nil, nil, nil, fmt.Errorf("%s: %w", source, err)
	}
	d, err := model.LoadDeployment(f.deployment, forDeployment...)
	return s, d, run, err
}
