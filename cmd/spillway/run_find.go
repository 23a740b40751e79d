package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spillway-llm/spillway/cmd/spillway/internal/findload"
	"github.com/spillway-llm/spillway/loadgen"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/scenarios"
)

// stepPrefix starts the name of each step's RUN, inside that of --out.
const stepPrefix = "step-"

// findDocument is what run --find-load --json prints.
type findDocument struct {
	findload.Result
	Warnings []record.Warning `json:"warnings"` // of the step at the load
}

// findLoad records each step as run does, and then makes --out a copy of the step that it found.
func (a *app) findLoad(ctx context.Context, s *scenarios.Scenario, cfg loadgen.Config, f runFlags) error {
	if err := record.CheckOut(f.out, f.overwrite); err != nil {
		return badInput(err)
	}
	outer := &searchFolder{dir: f.out, overwrite: f.overwrite}
	found, err := findload.Search(ctx, s, func(ctx context.Context, s *scenarios.Scenario, n int) (*record.Run, error) {
		fmt.Fprintf(a.stderr, "Step %d: load %g\n", n, s.Load)
		dir := filepath.Join(f.out, stepPrefix+strconv.Itoa(n))
		if _, err := a.record(ctx, s, cfg, &runFolder{app: a, dir: dir, first: outer.claim}); err != nil {
			return nil, err
		}
		return record.OpenContext(ctx, dir)
	})
	if errors.Is(err, findload.ErrNoSLO) {
		return badInput(err)
	}
	if err = errors.Join(err, outer.release()); len(found.Steps) == 0 {
		return err
	}

	best := found.Best()
	out := a.newResult()
	out.saveRun(best.Run, f.out, true)
	if f.json {
		out.printJSON(findDocument{found, best.Summary.Warnings})
	} else {
		out.print(foundText(found))
		out.printf("\n")
		out.print(summaryText(fmt.Sprintf("%s, at load %g", f.out, best.Load), best.Summary))
		out.warn(best.Summary.Warnings)
	}
	return errors.Join(err, publishRecorded(ctx, out))
}

// searchFolder holds the folder of a search as an empty, incomplete RUN, which keeps other runs out of it.
type searchFolder struct {
	dir       string
	overwrite bool
	writer    *record.Writer
	meta      record.Meta
}

// claim takes the folder at the first step, and removes the steps of an earlier search.
func (f *searchFolder) claim(meta record.Meta) (err error) {
	if f.writer != nil {
		return nil
	}
	f.meta = meta
	f.meta.Stopped = "the search for a load did not end; its steps are the folders inside"
	if f.writer, err = record.Create(f.dir, f.meta, f.overwrite); err != nil {
		return err
	}
	for n := 1; ; n++ {
		step := filepath.Join(f.dir, stepPrefix+strconv.Itoa(n))
		if !record.IsRun(step) {
			return nil
		}
		for _, name := range runFiles {
			_ = os.Remove(filepath.Join(step, name)) // most are not there
		}
		_ = os.Remove(step) // it stays if somebody has put more in it
	}
}

func (f *searchFolder) release() error {
	if f.writer == nil {
		return nil
	}
	return f.writer.Close(f.meta)
}

func foundText(found findload.Result) renderer {
	var rows [][]string
	for i, step := range found.Steps {
		verdict := "no"
		if step.Passed {
			verdict = "yes"
		}
		rows = append(rows, []string{strconv.Itoa(i + 1), fmt.Sprint(step.Load), verdict, step.Finding})
	}
	headline := fmt.Sprintf("The highest load that met the SLO is %g, and %g missed it.", found.Load, found.MissedAt)
	switch {
	case found.Load == 0:
		headline = "No load that was tried met the SLO."
	case found.MissedAt == 0:
		headline = fmt.Sprintf("The limit was not found: no load missed the SLO, up to %g.", found.Load)
	case !found.Settled:
		headline = fmt.Sprintf("The search did not settle: %g met the SLO, and %g missed it.",
			found.Load, found.MissedAt)
	}
	return func(w io.Writer) error {
		fmt.Fprintf(w, "%s\n\n", headline)
		return reports.WriteTable(w, []string{"step", "load", "met", "nearest target"}, rows)
	}
}
