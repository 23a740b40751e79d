package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/cmd/spillway/internal/holdout"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
)

// fittedHeader marks a file that fit may replace unasked, as nobody wrote it by hand.
const fittedHeader = "# Deployment written by spillway fit.\n"

type fitFlags struct {
	inputFlags
	target          *target
	out, keep       string
	overwrite, json bool
}

// fitDocument is what fit --json prints.
type fitDocument struct {
	*model.Fitted
	Check      *holdout.Check    `json:"check,omitempty"` // with --url
	ClosedForm *model.ClosedForm `json:"closed_form,omitempty"`
}

func newFitCommand(a *app) *cobra.Command {
	var f fitFlags
	cmd := &cobra.Command{
		Use:   "fit RUN... | LOG... | TOTALS... | --url URL  --out DEPLOYMENT",
		Short: "Estimate a deployment from runs, logs, benchmark totals or a live server",
		Long: `Estimate a server's costs, limits and cache size, and write them as a deployment file.
The source is any mix of RUNs, server logs and benchmark totals; or a live server, which gets a
calibration load for a bounded time. Keys from --deployment, --launch and --set are kept.`,
		Example: `  spillway fit --url http://127.0.0.1:30000 --out fitted.yaml
  spillway fit runs/sweep runs/burst --set engine=vllm --out fitted.yaml
  spillway fit prefill.log decode.log --deployment known.yaml --out fitted.yaml
  spillway fit benchmarks/*.json --set engine=vllm --out fitted.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.fit(cmd.Context(), args, f)
		},
	}
	f.target = addCalibrationFlags(cmd)
	f.declare(cmd, "with the keys that are known")
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "deployment `FILE` to write")
	flags.StringVar(&f.keep, "keep", "", "with --url, save the calibration RUNs in this `DIR`")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace RUNs in --keep, and an --out that fit did not write")
	flags.BoolVar(&f.json, "json", false, "print one JSON document")
	return cmd
}

func (a *app) fit(ctx context.Context, sources []string, f fitFlags) error {
	if err := f.check(sources); err != nil {
		return badInput(err)
	}
	known, err := f.loadDeployment(f.sets)
	if err != nil {
		return err
	}
	var fitted *model.Fitted
	var runs []*record.Run
	var live liveFit
	if f.target.url != "" {
		live, err = a.fitURL(ctx, f.target, nil, known)
		fitted, runs = live.fitted, live.Runs
		err = errors.Join(err, a.keepRuns(ctx, live.Calibration, f))
	} else {
		fitted, runs, err = a.fitFiles(ctx, sources, known)
		err = badInput(err)
	}
	if err != nil {
		return err
	}
	return a.fitResult(fitted, runs, live.check, f).publish(ctx)
}

func (f fitFlags) check(sources []string) error {
	fromFiles, fromServer := len(sources) > 0, f.target.url != ""
	switch {
	case fromFiles == fromServer:
		return errors.New("give RUNs, logs or totals; or else --url")
	case f.keep != "" && !fromServer:
		return errors.New("--keep saves the runs that --url makes: add --url, or leave it out")
	case holdsFiles(f.keep) && !f.overwrite:
		return fmt.Errorf("--keep %s is not empty: choose another folder, or add --overwrite", f.keep)
	}
	return checkFittedPath(f.out, f.overwrite)
}

// checkFittedPath keeps a fit from replacing a file that somebody wrote by hand.
func checkFittedPath(path string, overwrite bool) error {
	info, err := os.Stat(path)
	hasContent := err == nil && info.Mode().IsRegular() && info.Size() > 0
	if overwrite || !hasContent {
		return nil
	}
	if old, _ := os.ReadFile(path); bytes.HasPrefix(old, []byte(fittedHeader)) {
		return nil
	}
	return fmt.Errorf("--out %s exists, and fit did not write it: choose another name, or add --overwrite", path)
}

// fitFiles fits any mix of RUNs, logs and totals. It also returns the RUNs.
func (a *app) fitFiles(
	ctx context.Context, paths []string, known *model.Deployment,
) (*model.Fitted, []*record.Run, error) {
	var evidence model.Evidence
	var runPaths []string
	for _, path := range paths {
		switch {
		case record.IsRun(path):
			runPaths = append(runPaths, path)
		case model.IsTotals(path):
			evidence.Totals = append(evidence.Totals, path)
		case model.IsLog(path):
			evidence.Logs = append(evidence.Logs, path)
		case isFile(path) && !record.IsRun(filepath.Dir(path)):
			return nil, nil, fmt.Errorf("%s is neither a server's log nor a benchmark's totals, and a RUN is a "+
				"folder; spillway import makes one from a request table or another tool's requests", path)
		default:
			runPaths = append(runPaths, path) // to be told what is wrong with it
		}
	}
	runs, err := openRuns(ctx, runPaths)
	if err != nil {
		return nil, nil, err
	}
	for i, run := range runs {
		run.Name = filepath.Clean(runPaths[i]) // several runs of one scenario share its name
	}
	evidence.Runs = runs
	var done func()
	evidence.Progress, done = a.progress().Stages("fit")
	defer done()
	fitted, err := model.FitEvidence(ctx, evidence, known)
	return fitted, runs, err
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func (a *app) fitResult(fitted *model.Fitted, runs []*record.Run, check *holdout.Check, f fitFlags) *result {
	busiest, closedForm := busiestClosedForm(runs, fitted.Deployment)
	out := a.newResult()
	out.writeFile(f.out, fittedFile(fitted.Deployment, f.out))
	if f.json {
		out.printJSON(fitDocument{fitted, check, closedForm})
		return out
	}
	out.print(rendered(reports.WriteFit, fitted))
	out.print(checkText(check))
	out.print(closedFormText(busiest, closedForm))
	if f.out != "" {
		out.printf("\nWrote %s.\n", reports.Plain(f.out))
	} else {
		out.printf("\n%s", fitted.Deployment.YAML("."))
	}
	out.warn(fitted.Warnings)
	return out
}

// fittedFile renders d for the file at path, to which the paths within it are relative.
func fittedFile(d *model.Deployment, path string) renderer {
	return literal(append([]byte(fittedHeader), d.YAML(path)...))
}

// busiestClosedForm gives the closed-form view of the run that takes longest to drain, if any has one.
func busiestClosedForm(runs []*record.Run, d *model.Deployment) (name string, busiest *model.ClosedForm) {
	for _, run := range runs {
		if run.Concurrency != 0 {
			continue // its arrivals follow the replies
		}
		closedForm, err := model.ClosedFormOfRun(run, d)
		if err == nil && (busiest == nil || closedForm.Drain > busiest.Drain) {
			name, busiest = run.Name, closedForm
		}
	}
	return name, busiest
}
