package fit

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
)

const (
	// The largest relative errors at which a fit is still good, and still fair.
	goodError, fairError = 0.10, 0.25
	// fastestRank, in tokens a second, bounds the rate where the model or GPU is unknown.
	// It is about the peak compute of the largest GPU on a model of a billion parameters.
	fastestRank = 2e6
)

// graded lists the misses that decide a grade. A tail or a single request is noisier
// than a mean, and may be off by twice as much.
var graded = []struct {
	kind          evidence.Kind
	ofRuns, ofLog string
	allowance     float64
}{
	{evidence.MeanTTFT, "mean TTFT", "the time of prefill", 1},
	{evidence.TailTTFT, "p99 TTFT", "", 2},
	{evidence.MeanDecode, "ITL", "a decode step", 1},
	{evidence.OneTTFT, "one request's TTFT", "one pass", 2},
}

// grade goes by how well the evidence that was left out was predicted. A fit whose
// rate is in doubt, or that nothing could check, is never good.
func (f *fitting) grade(sure assessment) {
	worst, account := f.account(&sure.misses)
	if f.shape.Answered == 0 {
		worst = max(worst, stats.Z90*f.logs.Doubt)
	}
	rateOpen := f.Open(cost.Token.Key())
	rateUnknown := rateOpen && f.Deployment.Prefill.TokensPerS == 0
	few := f.shape.Samples < estimate.EnoughSamples
	unchecked := len(sure.misses.byKind[evidence.MeanTTFT]) == 0

	info := &f.Deployment.Fit
	switch {
	case rateOpen && f.warnOfImpossibleRate(), rateUnknown:
		info.Quality = deploy.PoorFit
	case worst > fairError:
		info.Quality = deploy.PoorFit
		f.Warn(warn.PoorFit, "this is a poor fit, and its predictions may be off by %.0f%% or more: "+
			"give the engine, replicas and dp with --deployment, and measure one server with no other traffic",
			100*worst)
	case f.missesRejections():
		info.Quality = deploy.PoorFit
		f.Warn(warn.PoorFit, "this is a poor fit, as it does not reject what the server did: "+
			"give the limits of the server and of any router with --deployment, such as router.queue_size")
	case worst > goodError, few, unchecked, slices.Contains(f.Unpinned, cost.Token.Key()):
		info.Quality = deploy.FairFit
	default:
		info.Quality = deploy.GoodFit
	}
	f.Notes = slices.Insert(f.Notes, 0, fmt.Sprintf("The fit is %s. %s", info.Quality, account))
	if few && len(f.runs) > 0 {
		f.Warn(warn.FewRequests, "only %d requests were answered: measure at least %d, or use fit --url",
			f.shape.Samples, estimate.EnoughSamples)
	}
}

// missesRejections reports whether the replay of the last run with rejections is far from
// having as many. The limit that was stored is that run's.
func (f *fitting) missesRejections() bool {
	for _, run := range slices.Backward(f.Fitted.Runs) {
		if run.Measured.RejectedRate > 0 {
			return math.Abs(run.Fitted.RejectedRate-run.Measured.RejectedRate) > fairError
		}
	}
	return false
}

// account returns the largest typical miss, as it counts for the grade, and a sentence on them all.
func (f *fitting) account(m *misses) (worst float64, sentence string) {
	var phrases []string
	for _, g := range graded {
		if len(m.byKind[g.kind]) == 0 {
			continue
		}
		name := g.ofRuns
		if f.shape.Answered == 0 {
			name = g.ofLog
		}
		worst = max(worst, m.typical(g.kind)/g.allowance)
		phrases = append(phrases, fmt.Sprintf("%s by %.1f%%", name, 100*m.typical(g.kind)))
	}
	if len(phrases) == 0 {
		return 0, "There is too little evidence to leave any out, so nothing has checked it."
	}
	parts := "runs"
	if m.stretches {
		parts = "stretches"
	}
	return worst, fmt.Sprintf(
		"Each of %d %s was predicted with costs fitted to the rest, and that typically missed %s.",
		m.parts, parts, strings.Join(phrases, ", "))
}

// warnOfImpossibleRate reports whether it had to.
func (f *fitting) warnOfImpossibleRate() bool {
	rate, most := f.Deployment.Prefill.TokensPerS, min(f.Deployment.FastestPrefill(), fastestRank)
	if rate > most {
		f.Warn(warn.ImpossibleRate, "the fitted prefill rate is above the %s tok/s that the GPUs could reach: "+
			"the prompts were too short or were cached, or there are more replicas than the fit was told. "+
			"Measure distinct prompts of thousands of tokens, as fit --url does", units.Count(int64(most)))
	}
	return rate > most
}
