package gate

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/resample"
	"github.com/spillway-llm/spillway/scenarios"
)

// allowance is what is not held against a run. It has two parts. The tolerance covers the drift of a server's speed
// from run to run, which one pair of runs cannot show. Noise is the luck within the runs, which resampling measures.
type allowance struct {
	tolerance float64
	exact     bool // both runs are predictions, which have no drift or jitter

	saturated bool    // the baseline was overloaded
	gain      float64 // by which its queue multiplies a slowdown; 1 for a closed loop

	// These say how much more work the run was given than the baseline, as logarithms of ratios.
	loadNoise  float64            // how much of that may be chance, in prompt tokens a second
	promptSize resample.Statistic // in the mean prompt
}

// loadRisk is the chance that a load is heavier than its loadNoise allows. It is far above the risk of a comparison
// because the queue's gain, which is an upper estimate, then multiplies the margin.
const loadRisk = 0.05

func newAllowance(p pair, s *scenarios.Scenario, run, base subject, tolerance float64) allowance {
	queue := queueingOf(p.base)
	meanPrompt := func(a attempts) resample.Statistic { return a.samples(p.blocks, promptLength).Ratio() }
	a := allowance{
		tolerance: tolerance, exact: run.Kind == record.Predicted && base.Kind == record.Predicted,
		saturated: queue.saturated, gain: 1,
		promptSize: meanPrompt(p.run).LogOver(meanPrompt(p.base)),
	}
	// A closed loop eases off when the server slows, so its queue multiplies nothing.
	if hasOpenStream(s) && base.Concurrency == 0 {
		a.gain = queue.gain
		a.loadNoise = p.run.load(p.blocks).LogOver(p.base.load(p.blocks)).Margin(loadRisk)
	}
	return a
}

// hasOpenStream is also true of an import, whose scenario has no streams.
func hasOpenStream(s *scenarios.Scenario) bool {
	isOpen := func(stream scenarios.Stream) bool { return stream.Arrivals.Concurrency == 0 }
	return len(s.Streams) == 0 || slices.ContainsFunc(s.Streams, isOpen)
}

// load is the prompt tokens offered in a second, without retries.
func (a attempts) load(blocks int) resample.Statistic {
	previous := a.at(0, new(record.Request)).Scheduled
	return a.samples(blocks, func(r *record.Request) (tokens, seconds float64) {
		seconds = (r.Scheduled - previous).Seconds()
		previous = r.Scheduled
		if r.Try > 0 {
			return 0, seconds
		}
		return float64(r.PromptTokens), seconds
	}).Ratio()
}

func (a allowance) limitsOf(f figure, now, before resample.Statistic) limits {
	if f.Unit == slo.Seconds {
		return a.latencyLimits(f, now, before)
	}
	return func(risk float64) (tolerated, limit float64) {
		return a.shareLimits(f, before.Observed(), now.Minus(before).Margin(risk))
	}
}

// mostLogNoise keeps a limit finite. Noise never excuses more than e³, or twenty times, the latency.
const mostLogNoise = 3

// latencyLimits lets a latency rise as it would on a server that is slower by the tolerance: by the tolerance times
// the queue's gain.
//
// Its noise is the larger of two estimates. The first resamples the latency itself. That misses the luck which adds
// up from block to block in a queue that never drains, so the second is the noise of what was offered: longer prompts
// lengthen a latency in proportion, and a heavier load by the rest of the gain.
func (a allowance) latencyLimits(f figure, now, before resample.Statistic) limits {
	rise, jitter := a.tolerance*a.gain, jitterOf(f)
	if a.exact {
		rise, jitter = a.tolerance, predictionJitter
	}
	tolerated := before.Observed()*(1+rise) + jitter.Seconds()
	return func(risk float64) (float64, float64) {
		ownNoise := now.LogOver(before).Margin(risk)
		offeredNoise := a.promptSize.Margin(risk) + a.loadNoise*(a.gain-1)
		noise := min(max(ownNoise, offeredNoise), mostLogNoise)
		return tolerated, tolerated * math.Exp(noise)
	}
}

const (
	// networkJitter is a rise so small that it may be the network's or the client's.
	networkJitter = 5 * time.Millisecond
	// An inter-token latency spreads that over a reply's gaps: some fifty on average, and a few in the short replies
	// that make up its tail.
	meanITLJitter = networkJitter / 50
	tailITLJitter = networkJitter / 5
	// predictionJitter covers rounding alone.
	predictionJitter = time.Microsecond
)

func jitterOf(f figure) time.Duration {
	switch {
	case f.name == itlMean:
		return meanITLJitter
	case strings.HasPrefix(f.name, "itl_"):
		return tailITLJitter
	}
	return networkJitter
}

const (
	// A baseline that lost nothing, or missed the cache with nothing, still leaves the tolerance over this much room.
	spareDivisor = 10
	// mostShareNoise bounds what noise can excuse in a loss, unless the baseline lost more. One spell of shedding
	// falls in one block, and looks like noise however much it sheds.
	mostShareNoise = 0.10
)

// shareLimits lets a share worsen by the tolerance in points, as it does when an overloaded server slows by that much.
// A server that lost little may only lose about twice that.
func (a allowance) shareLimits(f figure, before, noise float64) (tolerated, limit float64) {
	worsening := func(lost float64) float64 { return min(a.tolerance, lost+a.tolerance/spareDivisor) }
	if f.Floor {
		fall := worsening(1 - before)
		if f.name == hitRate { // the tokens to compute may rise by the tolerance
			fall = a.tolerance * max(1-before, 1.0/spareDivisor)
		}
		tolerated = max(before-fall, 0)
		return tolerated, max(tolerated-noise, 0)
	}
	tolerated = min(before+worsening(before), 1)
	if f.name == failed { // errors are no part of queueing, so no luck explains them
		return tolerated, tolerated
	}
	excused := min(noise, max(mostShareNoise, before))
	return tolerated, min(tolerated+excused, 1)
}
