package gate

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	// samePass is how close the first tokens of one batch arrive, and so how well a busy
	// period's ends are known.
	samePass = time.Millisecond
	// fewAbandoned is the share of abandoned attempts whose unseen work can be ignored.
	fewAbandoned = 0.02
)

// rates are the prefill rates of a run and its baseline.
type rates struct {
	now, before float64
	jitter      float64                    // relative
	margin      func(risk float64) float64 // in the logarithm of their ratio
}

// comparePrefill compares the rates fitted to the runs. A rate does not depend on the luck
// of the queue, so this is the check that sees a small slowdown in a short run.
func (r *Result) comparePrefill(p pair, run, baseline *record.Run) []comparison {
	fit, err := p.fitRates(run, baseline)
	if err != nil {
		r.warn("prefill_not_compared", "prefill rates were not compared, so a small slowdown may pass: %v", err)
		return nil
	}
	return []comparison{{
		Check: Check{Group: Baseline, Name: "prefill_rate", Unit: unitRate, Value: &fit.now, Baseline: &fit.before},
		label: "the prefill rate", higherIsBetter: true,
		limits: func(risk float64) (tolerated, limit float64) {
			tolerated = fit.before / (1 + p.tolerance + fit.jitter)
			return tolerated, tolerated * math.Exp(-fit.margin(risk))
		},
	}}
}

func (p *pair) fitRates(run, baseline *record.Run) (rates, error) {
	misses := func(a attempts) float64 { return 1 - a.ratio(1, hitRate.parts).observed(1) }
	abandoned := func(a attempts) float64 { return a.ratio(1, lossOf(record.Abandoned)).observed(1) }
	switch {
	case run.Warned(record.WarnNoSendTimes) || baseline.Warned(record.WarnNoSendTimes):
		return rates{}, errors.New("a run has no send times")
	case p.run.reportCache() != p.base.reportCache() && min(misses(p.run), misses(p.base)) < 0.99:
		return rates{}, errors.New("only one run reports its cache hits")
	case misses(p.run) < 0.9*misses(p.base): // fixed costs would make a better cache look slower
		return rates{}, errors.New("the run found much more in the cache")
	case max(abandoned(p.run), abandoned(p.base)) > fewAbandoned:
		return replayedRates(run, baseline)
	}
	ok, baseOK := p.run.ok(), p.base.ok()
	blocks := min(mostBlocks, min(len(ok), len(baseOK))/shortestBlock)
	now, _ := busyRate(ok, blocks)
	before, jitter := busyRate(baseOK, blocks)
	fit := rates{now: now.observed(blocks), before: before.observed(blocks)}
	if !(fit.now > 0 && fit.before > 0) {
		return rates{}, errors.New("a run has no prompt lengths or no TTFTs")
	}
	if !p.exact {
		fit.jitter = jitter
	}
	fit.margin = func(risk float64) float64 { return now.log().minus(before.log()).margin(blocks, risk) }
	return fit, nil
}

// busyRate fits one rate to a run: the tokens that were computed, over the time in which
// some attempt awaited its first token. It also returns the share of that time that
// timing errors could be. It reorders ok.
func busyRate(ok attempts, blocks int) (rate statistic, jitter float64) {
	first := func(r *record.Request) time.Duration { return r.Sent + r.TTFT }
	slices.SortStableFunc(ok, func(a, b *record.Request) int { return cmp.Compare(first(a), first(b)) })
	oldest := make([]time.Duration, len(ok)) // send time of those not yet answered
	for i, r := range slices.Backward(ok) {
		if oldest[i] = r.Sent; i+1 < len(ok) {
			oldest[i] = min(r.Sent, oldest[i+1])
		}
	}
	// A batch's time is shared among its attempts, so that a block's edge may fall inside it.
	seconds := make([]float64, 0, len(ok))
	var last, busy, unsure time.Duration
	for i := 0; i < len(ok); i = len(seconds) {
		end, tokens := i, 0.0
		for ; end < len(ok) && first(ok[end])-first(ok[i]) <= samePass; end++ {
			tokens += computedTokens(ok[end])
		}
		if oldest[i] >= last {
			unsure += samePass
		}
		spent := first(ok[end-1]) - max(last, oldest[i])
		for _, r := range ok[i:end] {
			seconds = append(seconds, spent.Seconds()*computedTokens(r)/tokens)
		}
		last, busy = first(ok[end-1]), busy+spent
	}
	next := 0
	return ok.ratio(blocks, func(r *record.Request) (num, den float64) {
		next++
		return computedTokens(r), seconds[next-1]
	}), unsure.Seconds() / busy.Seconds()
}

func computedTokens(r *record.Request) float64 {
	return float64(max(r.PromptTokens-max(r.CachedTokens, 0), 1))
}

// replayedRates fits the engine to each run. That is slower and less sure than busyRate, but
// counts the work spent on clients that gave up.
func replayedRates(run, baseline *record.Run) (rates, error) {
	now, runSpread, runErr := model.PrefillRate(run)
	before, baseSpread, baseErr := model.PrefillRate(baseline)
	if err := cmp.Or(runErr, baseErr); err != nil {
		return rates{}, err
	}
	spread := math.Hypot(runSpread, baseSpread)
	if sum := now + before + spread; math.IsNaN(sum) || math.IsInf(sum, 0) {
		return rates{}, errors.New("the engine does not fit these runs")
	}
	return rates{now: now, before: before, margin: func(risk float64) float64 { return distuv.UnitNormal.Quantile(1-risk) * spread }}, nil
}
