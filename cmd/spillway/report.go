package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/reports/gate"
	"github.com/spillway-llm/spillway/scenarios"
)

type reportFlags struct {
	inputFlags
	out, title string
}

func newReportCommand(a *app) *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report RUN... --out FILE.html",
		Short: "Write one HTML file with the verdict and the evidence",
		Long: `Report writes runs, measured or predicted, as one HTML file to forward. A run
whose scenario has an slo is judged as gate judges it, but the exit code is 0
whatever the verdict. Three or more runs of one scenario are also shown as a
trend over time, with marks where it changed.

With a deployment, each measured run is replayed on the model and shown beside
its prediction, and the first run that has an slo gets plan's advice.`,
		Example: `  spillway report before after --out report.html
  spillway report incident --deployment fitted.yaml --out report.html
  spillway report imported --set slo.ttft_p99=10s --out report.html`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.report(cmd.Context(), args, f)
		},
	}
	f.declare(cmd, "for predictions and advice")
	cmd.Flags().StringVar(&f.out, "out", "", "HTML `FILE` to write")
	cmd.Flags().StringVar(&f.title, "title", "", "heading of the page")
	_ = cmd.MarkFlagRequired("out") // fails only for an unknown flag
	return cmd
}

func (a *app) report(ctx context.Context, dirs []string, f reportFlags) error {
	if err := checkReportPath(f.out); err != nil {
		return badInput(err)
	}
	if err := f.checkKeys(); err != nil {
		return err
	}
	page := reports.Page{Title: f.title}
	if f.hasDeployment() {
		var err error
		if page.Deployment, err = f.loadDeployment(f.deploymentSets()); err != nil {
			return err
		}
	} else {
		defer keepHeapTight()()
	}
	if err := a.addRuns(ctx, &page, dirs, f.scenarioSets()); err != nil {
		return badInput(err)
	}

	out := a.newResult()
	out.writePage(ctx, f.out, page)
	for _, r := range page.Runs {
		for _, w := range r.Run.Warnings {
			w.Message = r.Label + ": " + w.Message
			out.warn([]record.Warning{w})
		}
	}
	out.warn(page.Warnings)
	out.notef("wrote %s\n", reports.Plain(f.out))
	return out.publish(ctx)
}

// checkReportPath keeps a slip of the hand from replacing an input with HTML.
func checkReportPath(path string) error {
	inputExtensions := []string{".json", ".jsonl", ".yaml", ".yml", ".csv"}
	if path == "" || slices.Contains(inputExtensions, filepath.Ext(path)) {
		return fmt.Errorf("--out %q: a report is HTML, so name it like report.html", path)
	}
	return nil
}

// addRuns puts each run on the page, with its verdict and what the page's deployment says of it.
func (a *app) addRuns(ctx context.Context, page *reports.Page, dirs, targets []string) error {
	progress := a.progress()
	defer progress.Done()
	open := record.OpenPacked
	if page.Deployment != nil {
		open = record.OpenContext // a replay needs the prompts
	}
	for i, label := range runLabels(dirs) {
		progress.Update("reading %s", reports.Plain(dirs[i]))
		run, err := open(ctx, dirs[i])
		if err != nil {
			return err
		}
		shown := reports.RunResult{Label: label, Path: dirs[i], Run: run}
		if shown.Gate, err = judge(ctx, run, targets); err != nil {
			return fmt.Errorf("%s: %w", dirs[i], err)
		}
		if page.Deployment != nil {
			progress.Update("predicting %s", reports.Plain(dirs[i]))
			addPredictions(ctx, page, &shown)
		}
		page.Runs = append(page.Runs, shown)
	}
	return nil
}

// runLabels names runs by their folders, since runs of one scenario share its name.
// If two folders share a name too, it gives the paths.
func runLabels(dirs []string) []string {
	var labels []string
	for _, dir := range dirs {
		if absolute, err := filepath.Abs(dir); err == nil {
			dir = absolute
		}
		label := filepath.Base(dir)
		if slices.Contains(labels, label) {
			return dirs
		}
		labels = append(labels, label)
	}
	return labels
}

// judge holds a run to its SLO, as the overrides in targets change it. The verdict is nil if there
// is no SLO. It also puts the overrides in the run's scenario, where the page and the advice read them.
func judge(ctx context.Context, run *record.Run, targets []string) (*gate.Result, error) {
	verdict, err := gate.EvaluateContext(ctx, run, gate.Options{Sets: targets})
	if err != nil && !errors.Is(err, gate.ErrNoLimits) {
		return nil, err
	}
	if len(targets) == 0 {
		return verdict, nil
	}
	if len(run.Scenario) == 0 {
		run.Scenario = []byte("{}")
	}
	s, err := scenarios.Parse("run.json", run.Scenario, targets...)
	if err != nil {
		return nil, err
	}
	run.Scenario = config.JSON(s)
	return verdict, nil
}

// addPredictions replays a run on the page's deployment, and plans for it if it is the first with
// targets. What cannot be predicted becomes a warning: the measurements still make a report.
func addPredictions(ctx context.Context, page *reports.Page, r *reports.RunResult) {
	replay, err := model.Replay(r.Run)
	if err == nil && r.Run.Kind != record.Predicted {
		r.Prediction, err = model.PredictContext(ctx, replay, page.Deployment, model.PredictOptions{Keep: true})
	}
	if err != nil {
		page.Warnings = append(page.Warnings, warn.NoPrediction.Newf("%s has no prediction: %v", r.Label, err))
		return
	}
	firstWithTargets := r.Gate != nil && page.Plan == nil
	if !firstWithTargets {
		return
	}
	s := scenarioToAdvise(r.Run, replay)
	options, err := checkedAgainst(ctx, r.Run, s)
	if err == nil {
		options.Bounds = true
		page.Plan, err = plan.Advise(ctx, s, page.Deployment, options)
	}
	if err != nil {
		page.Warnings = append(page.Warnings, warn.NoAdvice.Newf("%s has no advice: %v", r.Label, err))
		return
	}
	page.Scenario = s
	page.Note = "The advice is for the load of the run " + r.Label + "."
}
