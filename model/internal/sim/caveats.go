package sim

import (
	"math"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/record"
)

// rangeSlack is how far past the measured range a prediction may go unremarked.
const rangeSlack = 1.25

// Caveats lists the reasons to doubt a result of d.
func Caveats(d *deploy.Deployment, r *Result) []record.Warning {
	var w []record.Warning
	if d.Prefill.TokensPerS == 0 {
		w = append(w, warn.NoPrefillRate.Newf(
			"prefill.tokens_per_s is not set, so prompts cost nothing: set it, or measure it with spillway fit"))
	}
	w = append(w, d.Warnings()...)
	if d.Fit.Quality == deploy.PoorFit {
		w = append(w, warn.PoorFit.Newf(
			"the deployment comes from a poor fit, so this may be far off, intervals included"))
	}
	if tooLong := r.Summary.Reasons[record.ReasonBadRequest]; tooLong > 0 {
		pools := "kv.device_tokens"
		if d.Mode == deploy.PD {
			pools += " or decode.device_tokens"
		}
		w = append(w, warn.PromptTooLong.Newf("%s prompts do not fit %s and fail", units.Count(tooLong), pools))
	}
	return append(w, extrapolations(&d.Fit, r)...)
}

// reach is how far a draw went in some size, beside the bound of what was measured.
type reach struct {
	what              string
	reached, measured int
	below             bool // that is the lower bound
}

// beyond is the factor by which the draw passed the bound, or 0 if either is unknown.
func (r reach) beyond() float64 {
	switch {
	case r.reached == 0 || r.measured == 0:
		return 0
	case r.below:
		return float64(r.measured) / float64(r.reached)
	}
	return float64(r.reached) / float64(r.measured)
}

func reaches(fit *deploy.FitInfo, r *Result) []reach {
	return []reach{
		{"tokens in a prompt", r.longestPrompt, fit.MaxPromptTokens, false},
		{"running requests", r.PeakRunning, fit.MaxRunning, false},
		{"tokens of KV in use", r.PeakKVTokens, fit.MaxKVTokens, false},
		{"tokens in a prompt", r.longestPrompt, fit.MinPromptTokens, true},
		{"running requests", r.PeakRunning, fit.MinRunning, true},
	}
}

// doublingsBeyond is how far a draw left the measured range, in the size where it did so most.
func doublingsBeyond(fit *deploy.FitInfo, r *Result) float64 {
	factor := 1.0
	for _, x := range reaches(fit, r) {
		factor = max(factor, x.beyond())
	}
	return math.Log2(factor)
}

func extrapolations(fit *deploy.FitInfo, r *Result) (w []record.Warning) {
	for _, x := range reaches(fit, r) {
		format := "this reaches %s %s, and the fit saw at most %s: run such a load and fit again"
		if x.below {
			format = "this reaches only %s %s, and the fit saw no run under %s: run such a load and fit again"
		}
		if x.beyond() > rangeSlack {
			w = append(w, warn.Extrapolated.Newf(format, units.Count(x.reached), x.what, units.Count(x.measured)))
		}
	}
	return w
}
