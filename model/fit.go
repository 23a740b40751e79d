package model

import (
	"context"

	"github.com/spillway-llm/spillway/model/internal/fit"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/schedlog"
	"github.com/spillway-llm/spillway/model/internal/totals"
	"github.com/spillway-llm/spillway/model/record"
)

type (
	// Fitted is a deployment estimated from measurements, with the evidence.
	Fitted = estimate.Fitted
	// Estimate is one key that the fit set.
	Estimate = estimate.Estimate
	// RunFit compares a fitted run with its replay.
	RunFit = estimate.RunFit
)

// Fit estimates a deployment from measured runs. It keeps the keys that known
// gives, which may be nil, and then those that the server reported.
func Fit(runs []*record.Run, known *Deployment) (*Fitted, error) {
	return FitContext(context.Background(), runs, known)
}

// FitContext is Fit, and stops when ctx ends.
func FitContext(ctx context.Context, runs []*record.Run, known *Deployment) (*Fitted, error) {
	return fit.Fit(ctx, fit.Input{Runs: runs, Known: known})
}

// FitLog estimates a deployment from a log of SGLang or vLLM. It keeps the keys
// that known gives, which may be nil, and then those in the log's start-up lines.
// Notes describe the worst that the log saw, and Warnings what it cannot show.
func FitLog(path string, known *Deployment) (*Fitted, error) {
	return FitLogContext(context.Background(), path, known)
}

// FitLogContext is FitLog, and stops when ctx ends.
func FitLogContext(ctx context.Context, path string, known *Deployment) (*Fitted, error) {
	return fit.Fit(ctx, fit.Input{Logs: []string{path}, Known: known})
}

// IsLog reports whether the file at path looks like a log of SGLang or vLLM. A
// pipe cannot be looked at without using it up, and is taken to be one.
func IsLog(path string) bool { return schedlog.Is(path) }

// IsTotals reports whether the file at path looks like a benchmark's summary or a summary table.
func IsTotals(path string) bool { return totals.Is(path) }

// PrefillRate returns the tokens that a run's server prefilled in a second of
// prefill, overhead and attention included, and that figure's relative standard
// error. It compares runs of one scenario more steadily than a tail quantile does.
func PrefillRate(run *record.Run) (tokensPerS, relErr float64, err error) {
	return PrefillRateContext(context.Background(), run)
}

// PrefillRateContext is PrefillRate, and stops when ctx ends.
func PrefillRateContext(ctx context.Context, run *record.Run) (tokensPerS, relErr float64, err error) {
	return fit.PrefillRate(ctx, run)
}

// Evidence is what is known of one server. Any mix of its kinds can be fitted together.
type Evidence struct {
	Runs []*record.Run
	// Logs and Totals are paths: of scheduler logs, and of benchmark summaries or summary tables.
	Logs, Totals []string
	// Progress, if set, is told what each stage of the fit does as it begins.
	Progress func(stage string)
}

// FitEvidence is FitContext for any evidence.
func FitEvidence(ctx context.Context, e Evidence, known *Deployment) (*Fitted, error) {
	return fit.Fit(ctx, fit.Input{Runs: e.Runs, Logs: e.Logs, Totals: e.Totals, Known: known, Progress: e.Progress})
}
