package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/reports/gate"
	"github.com/spillway-llm/spillway/scenarios"
)

type reportFlags struct {
	deployment, out, title string
	sets                   []string
}

func newReportCommand(a *app) *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report RUN... --out FILE.html",
		Short: "Write one HTML file with the verdict and the evidence",
		Long: `Report writes runs, measured or predicted, as one HTML file to forward. A run
whose scenario has an slo is judged as gate judges it, but the exit code is 0
whatever the verdict.

With a deployment, each measured run is replayed on the model and shown beside
its prediction, and the first run that has an slo gets plan's advice.`,
		Example: `  spillway report before after --out report.html
  spillway report incident --deployment fitted.yaml --out report.html
  spillway report imported --set slo.ttft_p99=10s --out report.html`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, dirs []string) error { return a.report(cmd.Context(), dirs, f) },
	}
	cmd.Flags().StringVar(&f.deployment, "deployment", "", "deployment `FILE` for predictions and advice")
	cmd.Flags().StringVar(&f.out, "out", "", "HTML `FILE` to write")
	cmd.Flags().StringVar(&f.title, "title", "", "heading of the page")
	addSetFlag(cmd, &f.sets)
	_ = cmd.MarkFlagRequired("out")
	return cmd
}

func (a *app) report(ctx context.Context, dirs []string, f reportFlags) error {
	if err := checkReportPath(f.out); err != nil {
		return badInput(err)
	}
	if err := checkSets(f.sets); err != nil {
		return badInput(err)
	}
	page := reports.Page{Title: f.title}
	targets, forDeployment := splitSets(f.sets)
	if f.deployment != "" || len(forDeployment) > 0 {
		var err error
		if page.Deployment, err = model.LoadDeployment(f.deployment, forDeployment...); err != nil {
			return badInput(err)
		}
	}

	progress := a.progress()
	defer progress.Done()
	for i, label := range runLabels(dirs) {
		progress.Update("reading %s", reports.Plain(dirs[i]))
		result, err := judgedRun(dirs[i], targets)
		if err != nil {
			return badInput(err)
		}
		result.Label = label
		page.Runs = append(page.Runs, result)
		if page.Deployment != nil {
			progress.Update("predicting %s", reports.Plain(dirs[i]))
			addPredictions(ctx, &page, &page.Runs[i])
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	progress.Done()

	if err := a.writePage(f.out, page); err != nil {
		return err
	}
	if err := reports.WriteWarnings(a.stderr, page.Warnings); err != nil {
		return err
	}
	_, err := fmt.Fprintln(a.stderr, "wrote", reports.Plain(f.out))
	return err
}

// checkReportPath keeps a slip of the hand from replacing an input with HTML.
func checkReportPath(path string) error {
	if path == "" || slices.Contains([]string{".json", ".jsonl", ".yaml", ".yml", ".csv"}, filepath.Ext(path)) {
		return fmt.Errorf("--out %q: a report is HTML, so name it like report.html", path)
	}
	return nil
}

// runLabels names runs by their folders, since runs of one scenario share its name.
func runLabels(dirs []string) []string {
	labels, seen := make([]string, len(dirs)), map[string]bool{}
	for i, dir := range dirs {
		if absolute, err := filepath.Abs(dir); err == nil {
			dir = absolute
		}
		if labels[i] = filepath.Base(dir); seen[labels[i]] {
			return dirs
		}
		seen[labels[i]] = true
	}
	return labels
}

// judgedRun opens a run and holds it to its SLO, as the overrides in targets change it.
func judgedRun(dir string, targets []string) (reports.RunResult, error) {
	run, err := record.Open(dir)
	if err != nil {
		return reports.RunResult{}, err
	}
	verdict, err := gate.Evaluate(run, gate.Options{Sets: targets})
	if err != nil && !errors.Is(err, gate.ErrNoLimits) {
		return reports.RunResult{}, fmt.Errorf("%s: %w", dir, err)
	}
	if len(targets) > 0 {
		// The page and the advice read their targets from the run.
		if len(run.Scenario) == 0 {
			run.Scenario = []byte("{}")
		}
		s, err := scenarios.Parse("run.json", run.Scenario, targets...)
		if err != nil {
			return reports.RunResult{}, fmt.Errorf("%s: %w", dir, err)
		}
		run.Scenario = config.JSON(s)
	}
	return reports.RunResult{Run: run, Gate: verdict}, nil
}

// addPredictions replays a run on the page's deployment, and plans for it if it is the first with
// targets. What cannot be predicted becomes a warning: the measurements still make a report.
func addPredictions(ctx context.Context, page *reports.Page, r *reports.RunResult) {
	warn := func(code, lacks string, err error) {
		page.Warnings = append(page.Warnings, record.Warning{Code: code, Message: fmt.Sprintf("%s has no %s: %v", r.Label, lacks, err)})
	}
	replay, err := model.Replay(r.Run)
	if err == nil && r.Run.Kind != record.Predicted {
		r.Prediction, err = model.Predict(replay, page.Deployment, model.PredictOptions{Keep: true})
	}
	if err != nil {
		warn("no_prediction", "prediction", err)
		return
	}
	if page.Plan != nil || r.Gate == nil {
		return
	}
	// Advice should hold for other draws of the scenario too, but a run keeps no copy of a trace.
	s, err := scenarios.Parse("run.json", r.Run.Scenario)
	if err != nil || len(s.Streams) == 0 || slices.ContainsFunc(s.Streams, func(st scenarios.Stream) bool { return st.Trace.Path != "" }) {
		s = replay
	}
	if page.Plan, err = plan.Advise(ctx, s, page.Deployment, plan.Options{}); err != nil {
		warn("no_advice", "advice", err)
		return
	}
	page.Scenario, page.Note = s, "The advice is for the load of the run "+r.Label+"."
}
