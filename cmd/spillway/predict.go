package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/scenarios"
)

// closedFormLimit is the most attempts for which the closed-form view is worth one more draw.
const closedFormLimit = 200_000

type predictFlags struct {
	inputFlags
	out             string
	replications    int
	overwrite, json bool
}

// predictDocument is what predict --json prints.
type predictDocument struct {
	*model.Prediction
	Measured   *record.Summary   `json:"measured,omitempty"`
	ClosedForm *model.ClosedForm `json:"closed_form,omitempty"`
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
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.predict(cmd.Context(), args[0], f)
		},
	}
	f.declare(cmd, "to simulate")
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "save the prediction as a `RUN`, for gate and report")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace the RUN at --out")
	flags.IntVar(&f.replications, "replications", 0,
		"draws behind the intervals (default: 39, or fewer for a large scenario)")
	flags.BoolVar(&f.json, "json", false, "print one JSON document")
	return cmd
}

func (a *app) predict(ctx context.Context, source string, f predictFlags) error {
	in, err := f.read(ctx, source)
	if err != nil {
		return badInput(err)
	}
	saves := f.out != ""
	if saves {
		if err := cmp.Or(checkRecordable(in.scenario, 1), record.CheckOut(f.out, f.overwrite)); err != nil {
			return badInput(err)
		}
		defer keepHeapTight()()
	}
	document, err := in.predict(ctx, model.PredictOptions{Replications: f.replications, Keep: saves, Packed: true})
	if err != nil {
		return badInput(err)
	}

	out := a.newResult()
	if saves {
		document.Run.Command = a.commandLine()
		out.saveRun(document.Run, f.out, f.overwrite)
	}
	if f.json {
		out.printJSON(document)
	} else {
		printPrediction(out, in.scenario.Name, document)
	}
	return out.publish(ctx)
}

// predictInputs are what to simulate.
type predictInputs struct {
	scenario   *scenarios.Scenario
	deployment *model.Deployment
	measured   *record.Run // the run that scenario replays, or nil
}

func (f predictFlags) read(ctx context.Context, source string) (in predictInputs, err error) {
	if !f.hasDeployment() {
		return in, errNothingToSimulate
	}
	if !meantAsRun(source) {
		in.scenario, in.deployment, err = f.load(ctx, source)
		return in, err
	}
	if in.measured, err = record.OpenContext(ctx, source); err != nil {
		return in, err
	}
	in.scenario, err = model.Replay(in.measured)
	if sets := f.scenarioSets(); err == nil && len(sets) > 0 {
		in.scenario, err = in.scenario.WithContext(ctx, sets...)
	}
	if err != nil {
		return in, fmt.Errorf("%s: %w", source, err)
	}
	in.deployment, err = f.loadDeployment(f.deploymentSets())
	return in, err
}

// meantAsRun is also true of a folder that is no RUN, so that the error speaks of RUNs. Such a
// folder does not hide the built-in scenario of its name.
func meantAsRun(source string) bool {
	info, err := os.Stat(source)
	isFolder := err == nil && info.IsDir()
	_, isBuiltin := scenarios.Builtin(source)
	return record.IsRun(source) || isFolder && !isBuiltin
}

func (in predictInputs) predict(ctx context.Context, options model.PredictOptions) (predictDocument, error) {
	prediction, err := model.PredictContext(ctx, in.scenario, in.deployment, options)
	if err != nil {
		return predictDocument{}, err
	}
	document := predictDocument{Prediction: prediction}
	if prediction.Requests <= closedFormLimit {
		// Where there is none, the prediction has warned of what is lacking.
		document.ClosedForm, _ = model.ClosedFormOfScenarioContext(ctx, in.scenario, in.deployment)
	}
	if in.measured == nil {
		return document, nil
	}
	measured, err := in.measured.SummaryContext(ctx, slo.Targets(in.scenario))
	document.Measured = &measured
	inherit(prediction, in.measured)
	return document, err
}

// inherit gives a prediction the doubts about the run that it replays. The replay of a part of a load is a part too.
func inherit(p *model.Prediction, source *record.Run) {
	var doubts []record.Warning
	for _, w := range source.Warnings {
		// These say how the source came about, and would be read as if they were true of the prediction.
		ownAffair := w.Code == record.WarnNoSendTimes || source.Kind == record.Predicted
		if w.Code == record.WarnIncomplete || !ownAffair {
			w.Message = "in the run that was replayed, " + w.Message
			doubts = append(doubts, w)
		}
	}
	p.Warnings = append(doubts, p.Warnings...)
	if p.Run == nil {
		return
	}
	p.Run.Warnings = slices.Concat(doubts, p.Run.Warnings)
	p.Run.Shard, p.Run.Shards = source.Shard, source.Shards
	if !source.Complete {
		p.Run.Complete, p.Run.Stopped = false, "it replays an incomplete run"
	}
}

func printPrediction(out *result, name string, d predictDocument) {
	if d.Measured != nil {
		out.print(func(w io.Writer) error { return reports.WriteComparison(w, *d.Measured, d.Summary) })
	} else {
		out.print(summaryText(name, d.Summary))
	}
	out.printf("\n")
	out.print(rendered(reports.WritePrediction, d.Prediction))
	out.print(closedFormText(name, d.ClosedForm))
	out.warn(d.Warnings)
}
