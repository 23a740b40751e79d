// Package holdout tests a fit on a run that it has not seen. holdout.go makes the
// prediction and says what follows from it, and figure.go tells a miss from noise.
package holdout

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/record"
)

// The verdicts.
const (
	passed       = "passed"
	missed       = "missed"
	inconclusive = "inconclusive" // too few requests were served to compare their times
)

// poorError is the relative error beyond which any fit is poor.
const poorError = 0.25

// Check is a run beside its prediction.
type Check struct {
	Verdict   string         `json:"verdict"`
	Figures   []Figure       `json:"figures"`
	Measured  record.Summary `json:"measured"`
	Predicted record.Summary `json:"predicted"`
}

// Predict predicts run from its sizes and send times, and judges the result.
func Predict(ctx context.Context, run *record.Run, d *model.Deployment) (*Check, error) {
	load, err := model.Replay(run)
	if err != nil {
		return nil, err
	}
	p, err := model.PredictContext(ctx, load, d, model.PredictOptions{Keep: true})
	if err != nil {
		return nil, err
	}
	c := &Check{Verdict: inconclusive, Measured: run.Summary(record.Targets{}), Predicted: p.Summary}
	if pairs := servedInBoth(run, p.Run); len(pairs) >= leastPairs {
		c.Verdict, c.Figures = passed, latencies(pairs, p, d.Fit.DecodeError)
	}
	c.Figures = append(c.Figures, rejections(&c.Measured, p))
	if slices.ContainsFunc(c.Figures, func(f Figure) bool { return f.Missed }) {
		c.Verdict = missed
	}
	return c, nil
}

// Grade lowers the grade of a fit that has missed, and adds the warning.
func (c *Check) Grade(fitted *model.Fitted) {
	if c.Verdict != missed {
		return
	}
	info := &fitted.Deployment.Fit
	grade := deploy.PoorFit
	if info.Quality == deploy.GoodFit {
		grade = deploy.FairFit
	}
	var misses []string
	for _, f := range c.Figures {
		if !f.Missed {
			continue
		}
		misses = append(misses,
			fmt.Sprintf("%s was %s, not %s", f.title(), f.format(f.Measured), f.format(f.Predicted)))
		if math.Abs(f.error()) > poorError {
			grade = deploy.PoorFit
		}
	}
	for i, note := range fitted.Notes { // one of them states the grade
		fitted.Notes[i] = strings.Replace(note,
			"The fit is "+info.Quality+".", "The fit is "+grade+", and missed its check.", 1)
	}
	info.Quality = grade
	fitted.Warnings = append(fitted.Warnings, warn.CheckMissed.Newf(
		"the fit missed a load that it had not seen (%s), so it is graded %s: make sure that the server has no other "+
			"traffic, give the settings that you know with --set, or raise --budget",
		strings.Join(misses, "; "), grade))
}

// Table returns the figures as text, under a header.
func (c *Check) Table() (header []string, rows [][]string) {
	header = []string{"a load that was not fitted", "measured", "predicted", "error", "allowed"}
	for _, f := range c.Figures {
		miss := fmt.Sprintf("%+.0f%%", 100*f.error())
		if f.Name == rejectedRate {
			miss = fmt.Sprintf("%+.0f points", 100*f.error())
		}
		allowed := f.format(f.Allowed[0]) + " to " + f.format(f.Allowed[1])
		rows = append(rows, []string{f.title(), f.format(f.Measured), f.format(f.Predicted), miss, allowed})
	}
	return header, rows
}

// Sentence gives the verdict in words.
func (c *Check) Sentence() string {
	requests := units.Count(c.Measured.Requests)
	switch c.Verdict {
	case passed:
		return "The check passed: these " + requests + " requests were predicted within what is allowed."
	case missed:
		return "The check missed: these " + requests + " requests were not predicted within what is allowed."
	}
	return "The check is inconclusive: it served too few requests to compare times. Raise --budget."
}
