package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/scenarios"
)

// fittedHeader marks a file that fit may replace unasked, as nobody wrote it by hand.
const fittedHeader = "# Deployment written by spillway fit.\n"

type fitFlags struct {
	known, out, keep string
	sets             []string
	overwrite, json  bool
	target           *target
}

func newFitCommand(a *app) *cobra.Command {
	var f fitFlags
	cmd := &cobra.Command{
		Use:   "fit RUN... | LOG | --url URL  --out DEPLOYMENT",
		Short: "Estimate a deployment from runs, a scheduler log or a live server",
		Long: `Estimate a server's costs, limits and cache size, and write them as a deployment file.
The source is any mix of RUNs, one SGLang scheduler log, or a live server, which gets a
calibration load for a bounded time. Keys in --deployment and --set are kept as they are.`,
		Example: `  spillway fit --url http://127.0.0.1:30000 --out fitted.yaml
  spillway fit runs/sweep runs/burst --set engine=vllm --out fitted.yaml
  spillway fit last-night.log --deployment known.yaml --out fitted.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.fit(cmd.Context(), args, f) },
	}
	f.target = addCalibrationFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.known, "deployment", "", "deployment `FILE` with the keys that are known")
	flags.StringVar(&f.out, "out", "", "deployment `FILE` to write")
	flags.StringVar(&f.keep, "keep", "", "with --url, save the calibration RUNs in this `DIR`")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace RUNs in --keep, and an --out that fit did not write")
	flags.BoolVar(&f.json, "json", false, "print one JSON document")
	addSetFlag(cmd, &f.sets)
	return cmd
}

func (f fitFlags) check(sources []string) error {
	switch {
	case (len(sources) == 0) == (f.target.url == ""):
		return errors.New("give RUNs, a scheduler log or --url, and only one of these")
	case f.keep != "" && f.target.url == "":
		return errors.New("--keep saves the runs that --url makes: add --url, or leave it out")
	case f.overwrite:
		return nil
	}
	if kept, _ := os.ReadDir(f.keep); len(kept) > 0 {
		return fmt.Errorf("--keep %s is not empty: choose another folder, or add --overwrite", f.keep)
	}
	if info, err := os.Stat(f.out); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		if old, _ := os.ReadFile(f.out); !bytes.HasPrefix(old, []byte(fittedHeader)) {
			return fmt.Errorf("--out %s exists, and fit did not write it: choose another name, or add --overwrite", f.out)
		}
	}
	return nil
}

func (a *app) fit(ctx context.Context, sources []string, f fitFlags) error {
	if err := f.check(sources); err != nil {
		return badInput(err)
	}
	known, err := model.LoadDeployment(f.known, f.sets...)
	if err != nil {
		return badInput(err)
	}
	var fitted *model.Fitted
	var runs []*record.Run
	if f.target.url != "" {
		fitted, runs, err = a.fitURL(ctx, f.target, nil, known)
		for i := 0; f.keep != "" && i < len(runs); i++ {
			err = errors.Join(err, runs[i].Save(filepath.Join(f.keep, fmt.Sprintf("%02d", i+1)), f.overwrite))
		}
	} else {
		fitted, runs, err = fitFiles(sources, known)
	}
	if err != nil {
		return err
	}
	if f.out != "" {
		if err := writeDeployment(f.out, fitted.Deployment); err != nil {
			return err
		}
	}
	return a.printFit(fitted, runs, f)
}

func writeDeployment(path string, d *model.Deployment) error {
	return writeFile(path, func(w io.Writer) error {
		_, err := io.WriteString(w, fittedHeader+string(d.YAML(path)))
		return err
	})
}

// fitURL calibrates a live server, covering the lengths of s if there is one, and fits it.
func (a *app) fitURL(ctx context.Context, t *target, s *scenarios.Scenario, known *model.Deployment) (*model.Fitted, []*record.Run, error) {
	runs, err := a.calibrate(ctx, t, s)
	if err != nil {
		return nil, runs, err
	}
	fitted, err := model.Fit(runs, known)
	return fitted, runs, err
}

func fitFiles(paths []string, known *model.Deployment) (*model.Fitted, []*record.Run, error) {
	var runs []*record.Run
	for _, path := range paths {
		if !record.IsRun(path) && model.IsLog(path) {
			if len(paths) > 1 {
				return nil, nil, badInput(fmt.Errorf("%s is a scheduler log, which is fitted alone: fit it first, and give the result as --deployment", path))
			}
			fitted, err := model.FitLog(path, known)
			if err != nil {
				return nil, nil, badInput(err)
			}
			return fitted, nil, nil
		}
		run, err := record.Open(path)
		if err != nil {
			return nil, nil, badInput(err)
		}
		run.Name = filepath.Clean(path) // several runs of one scenario share its name
		runs = append(runs, run)
	}
	fitted, err := model.Fit(runs, known)
	if err != nil {
		return nil, nil, badInput(err)
	}
	return fitted, runs, nil
}

func (a *app) printFit(fitted *model.Fitted, runs []*record.Run, f fitFlags) error {
	document := struct {
		*model.Fitted
		ClosedForm *model.ClosedForm `json:"closed_form,omitempty"`
	}{Fitted: fitted}
	var busiest string
	for _, run := range runs {
		if run.Concurrency != 0 {
			continue // its arrivals follow the replies
		}
		c, err := model.ClosedFormOfRun(run, fitted.Deployment)
		if err == nil && (document.ClosedForm == nil || c.Drain > document.ClosedForm.Drain) {
			document.ClosedForm, busiest = c, run.Name
		}
	}
	if f.json {
		return reports.WriteJSON(a.stdout, document)
	}
	err := errors.Join(reports.WriteFit(a.stdout, fitted), reports.WriteClosedForm(a.stdout, busiest, document.ClosedForm))
	if f.out != "" {
		fmt.Fprintf(a.stdout, "\nWrote %s.\n", reports.Plain(f.out))
	} else {
		fmt.Fprintf(a.stdout, "\n%s", fitted.Deployment.YAML("."))
	}
	return errors.Join(err, reports.WriteWarnings(a.stderr, fitted.Warnings))
}
