package gate

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/resample"
)

const (
	// samePass is how close the first tokens of one batch arrive, and so how well a busy period's ends are known.
	samePass = time.Millisecond
	// fewAbandoned is the share of abandoned attempts whose unseen work can be ignored.
	fewAbandoned = 0.02
	// A run that missed the cache with this share of its tokens compares well with one that does not report hits.
	nearlyAllMissed = 0.99
	// A run that computes under this share of what its baseline did spreads the fixed cost of a pass over fewer
	// tokens, so its better cache would look like a slower server.
	likeMisses = 0.9
)

// rates are the prefill rates of a run and its baseline.
type rates struct {
	now, before float64
	jitter      float64                    // the share by which timing errors could move them
	margin      func(risk float64) float64 // in the logarithm of their ratio
}

// comparePrefill compares the servers' speeds. A rate does not depend on the luck of the queue, so this is the check
// that sees a small slowdown in a short run.
func (r *Result) comparePrefill(ctx context.Context, run, base subject, a allowance) []comparison {
	found, err := ratesOf(ctx, run, base)
	if err != nil {
		r.warn(warn.PrefillNotCompared.Newf("prefill rates were not compared, so a small slowdown may pass: %v", err))
		return nil
	}
	if a.exact {
		found.jitter = 0
	}
	tolerated := found.before / (1 + a.tolerance + found.jitter)
	return []comparison{{
		Check: Check{Group: Baseline, Name: prefillRate, Unit: unitRate, Value: &found.now, Baseline: &found.before},
		label: "the prefill rate", floor: true,
		limits: func(risk float64) (float64, float64) { return tolerated, tolerated * math.Exp(-found.margin(risk)) },
	}}
}

// ratesOf picks the way to find the rates that suits the runs, or says why none does.
func ratesOf(ctx context.Context, run, base subject) (rates, error) {
	if err := ctx.Err(); err != nil {
		return rates{}, err
	}
	runMisses := 1 - figureNamed(hitRate).of(run.all)
	baseMisses := 1 - figureNamed(hitRate).of(base.all)
	oneReports := run.all.reportCache() != base.all.reportCache()
	switch {
	case !run.timed() || !base.timed():
		return rates{}, errors.New("a run has no send times")
	case oneReports && min(runMisses, baseMisses) < nearlyAllMissed:
		return rates{}, errors.New("only one run reports its cache hits")
	case runMisses < likeMisses*baseMisses:
		return rates{}, errors.New("the run found much more in the cache")
	case max(figureNamed(abandoned).of(run.all), figureNamed(abandoned).of(base.all)) > fewAbandoned:
		return fittedRates(ctx, run.Run, base.Run)
	}
	return busyRates(ctx, run.ok, base.ok)
}

func busyRates(ctx context.Context, run, base attempts) (rates, error) {
	if err := ctx.Err(); err != nil {
		return rates{}, err
	}
	blocks := min(usualBlocks, min(run.len(), base.len())/shortestBlock)
	now, _ := busyRate(run, blocks)
	if err := ctx.Err(); err != nil {
		return rates{}, err
	}
	before, jitter := busyRate(base, blocks)
	if measured := now.Observed() > 0 && before.Observed() > 0; !measured {
		return rates{}, errors.New("a run has no prompt lengths or no TTFTs")
	}
	change := now.LogOver(before)
	return rates{now: now.Observed(), before: before.Observed(), jitter: jitter, margin: change.Margin}, nil
}

// busyRate is the tokens that were computed, over the time in which some attempt awaited its first token. A server
// that never idles while work waits was prefilling for just that time, however long or short its queue was.
//
// It goes through the passes in order. Each took the time since the last one ended or, if the server fell idle, since
// the next attempt came. It also returns the share of the busy time that timing errors could be.
func busyRate(ok attempts, blocks int) (rate resample.Statistic, jitter float64) {
	waits := waitsOf(ok)
	seconds := make([]float64, 0, len(waits)) // each attempt's part of the busy time
	var lastEnd, busy, unsure time.Duration
	for len(seconds) < len(waits) {
		pass, tokens := firstPass(waits[len(seconds):])
		if wasIdle := pass[0].since >= lastEnd; wasIdle {
			unsure += samePass
		}
		end := pass[len(pass)-1].until
		spent := end - max(lastEnd, pass[0].since)
		// A pass's time is shared among its attempts, so that a block's edge may fall inside it.
		for _, w := range pass {
			seconds = append(seconds, spent.Seconds()*w.tokens/tokens)
		}
		lastEnd = end
		busy += spent
	}
	at := func(i int) (part, whole float64) { return waits[i].tokens, seconds[i] }
	return resample.Samples{N: len(waits), Blocks: blocks, At: at}.Ratio(), unsure.Seconds() / busy.Seconds()
}

// wait ends with an attempt's first token. It runs since the first was sent of that attempt and those served after it.
type wait struct {
	since, until time.Duration
	tokens       float64
}

// waitsOf returns them in the order in which they ended.
func waitsOf(ok attempts) []wait {
	waits := make([]wait, 0, ok.len())
	for _, r := range ok.each {
		waits = append(waits, wait{r.Sent, firstToken(r), computedTokens(r)})
	}
	slices.SortFunc(waits, func(a, b wait) int {
		return cmp.Or(cmp.Compare(a.until, b.until), cmp.Compare(a.since, b.since))
	})
	for i := len(waits) - 1; i > 0; i-- {
		waits[i-1].since = min(waits[i-1].since, waits[i].since)
	}
	return waits
}

// firstPass returns the leading waits that ended together, and the tokens computed for them.
func firstPass(waits []wait) (pass []wait, tokens float64) {
	for i, w := range waits {
		if w.until-waits[0].until > samePass {
			return waits[:i], tokens
		}
		tokens += w.tokens
	}
	return waits, tokens
}

// fittedRates fits the engine to each run. That is slower and less sure than busyRate, but counts the work spent on
// clients that gave up. The two fits' errors are independent, so they add in squares, and are taken to be normal.
func fittedRates(ctx context.Context, run, baseline *record.Run) (rates, error) {
	now, runSpread, err := fittedRate(ctx, run)
	if err != nil {
		return rates{}, err
	}
	before, baseSpread, err := fittedRate(ctx, baseline)
	if err != nil {
		return rates{}, err
	}
	spread := math.Hypot(runSpread, baseSpread)
	if sum := now + before + spread; math.IsNaN(sum) || math.IsInf(sum, 0) {
		return rates{}, errors.New("the engine does not fit these runs")
	}
	margin := func(risk float64) float64 { return distuv.UnitNormal.Quantile(1-risk) * spread }
	return rates{now: now, before: before, margin: margin}, nil
}

func fittedRate(ctx context.Context, run *record.Run) (tokensPerS, spread float64, err error) {
	if run, err = run.Unpacked(ctx); err != nil {
		return 0, 0, err
	}
	return model.PrefillRateContext(ctx, run)
}
