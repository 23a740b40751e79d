package gate

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// falseAlarms is the chance that sampling noise fails a gate. It is split over the
	// comparisons, so that more streams do not mean more alarms.
	falseAlarms = 0.01
	// fewestToCompare ok attempts make five blocks.
	fewestToCompare = 5 * shortestBlock
	// mostShareNoise bounds what noise can excuse in a loss. One spell of shedding falls in
	// one block, and looks like noise however much it sheds.
	mostShareNoise = 0.10
)

// A comparison is a check whose limit is not yet known, as that depends on how many there are.
type comparison struct {
	Check
	label          string
	higherIsBetter bool
	// limits returns the worst value that the tolerance allows, and the same with
	// the noise that is exceeded with probability risk.
	limits func(risk float64) (tolerated, limit float64)
}

// pair is the whole of two runs, or one stream of each.
type pair struct {
	stream    string
	run, base attempts
	blocks    int
	allowance
}

// allowance is what is not held against a run.
type allowance struct {
	tolerance float64
	exact     bool    // both are predictions, which have no drift or jitter
	gain      float64 // of the baseline's queue
	saturated bool
	loadNoise float64 // by how much chance may have made the run's load heavier
	// sizeNoise is the same for the mean prompt, and is exceeded with probability risk.
	sizeNoise func(risk float64) float64
}

func (r *Result) checkBaseline(s *scenarios.Scenario, run *record.Run, all attempts, o Options) {
	base := attemptsOf(o.Baseline)
	r.checkEvidence("baseline", o.Baseline, base)
	if len(all) == 0 || len(base) == 0 || !r.checkWorkload(run, all, base, o) {
		return
	}
	whole := newPair("", all, base)
	whole.allowance = whole.allow(s, run, o)
	good := goodput(model.Targets(s))
	comparisons := whole.compareShares(&s.SLO, good)
	if n, m := len(all.ok()), len(base.ok()); min(n, m) < fewestToCompare {
		r.Checks = append(r.Checks, Check{Group: Evidence, Name: "comparable_size", Message: fmt.Sprintf(
			"a comparison needs at least %d ok attempts in each run, and these have %s and %s: send more requests",
			fewestToCompare, units.Count(n), units.Count(m))})
	} else {
		comparisons = slices.Concat(r.comparePrefill(whole, run, o.Baseline), whole.compareLatencies(&s.SLO), comparisons, r.compareStreams(s, whole, good))
	}
	var unsure []string
	for _, c := range comparisons {
		if c.decide(falseAlarms / float64(len(comparisons))) {
			unsure = append(unsure, c.Title())
		}
		r.Checks = append(r.Checks, c.Check)
	}
	if len(unsure) > 0 {
		r.warn("within_noise", "worse than the tolerance, but within what noise can do: %s; longer runs with the same seed would tell", strings.Join(unsure, ", "))
	}
}

// decide completes the check, and reports whether only noise let it pass.
func (c *comparison) decide(risk float64) (unsure bool) {
	tolerated, limit := c.limits(risk)
	meets := func(bound float64) bool { return *c.Value == bound || *c.Value > bound == c.higherIsBetter }
	c.Limit, c.Passed = &limit, meets(limit)
	c.Message = fmt.Sprintf("%s is %s against the baseline's %s, %s the %s that tolerance and noise allow",
		c.label, c.Format(c.Value), c.Format(c.Baseline), relation(c.Passed, c.higherIsBetter), c.Format(c.Limit))
	return c.Passed && !meets(tolerated)
}

func newPair(stream string, run, base attempts) pair {
	return pair{stream: stream, run: run, base: base, blocks: min(run.blocks(), base.blocks())}
}

func (p *pair) allow(s *scenarios.Scenario, run *record.Run, o Options) allowance {
	a := allowance{tolerance: o.Tolerance, gain: 1, exact: run.Kind == record.Predicted && o.Baseline.Kind == record.Predicted}
	sizes := p.run.ratio(p.blocks, promptLength).log().minus(p.base.ratio(p.blocks, promptLength).log())
	a.sizeNoise = func(risk float64) float64 { return sizes.margin(p.blocks, risk) }
	queue := queueingOf(p.base)
	a.saturated = queue.saturated
	open := len(s.Streams) == 0 || slices.ContainsFunc(s.Streams, func(st scenarios.Stream) bool { return st.Arrivals.Concurrency == 0 })
	if open && o.Baseline.Concurrency == 0 { // a closed loop eases off when the server slows
		a.gain = queue.gain
		a.loadNoise = p.run.load(p.blocks).log().minus(p.base.load(p.blocks).log()).margin(p.blocks, 0.05)
	}
	return a
}

// load is the prompt tokens offered in a second, without retries.
func (a attempts) load(blocks int) statistic {
	last := a[0].Scheduled
	return a.ratio(blocks, func(r *record.Request) (num, den float64) {
		gap := r.Scheduled - last
		if last = r.Scheduled; r.Try > 0 {
			return 0, gap.Seconds()
		}
		return float64(r.PromptTokens), gap.Seconds()
	})
}

func (r *Result) compareStreams(s *scenarios.Scenario, whole pair, good share) (comparisons []comparison) {
	byStream := func(all attempts) map[string]attempts {
		streams := map[string]attempts{}
		for _, a := range all {
			streams[a.Stream] = append(streams[a.Stream], a)
		}
		return streams
	}
	run, base := byStream(whole.run), byStream(whole.base)
	if len(base) < 2 {
		return nil
	}
	var small []string
	for _, name := range slices.Sorted(maps.Keys(base)) {
		if min(len(run[name]), len(base[name])) < fewestToCompare {
			small = append(small, name)
			continue
		}
		p, slo := newPair(name, run[name], base[name]), &scenarios.SLO{}
		p.allowance = whole.allowance
		if i := slices.IndexFunc(s.Streams, func(st scenarios.Stream) bool { return st.Name == name }); i >= 0 {
			slo = &s.Streams[i].SLO
		}
		comparisons = slices.Concat(comparisons, p.compareLatencies(slo), p.compareShares(slo, good))
	}
	if len(small) > 0 {
		r.warn("stream_not_compared", "streams with under %d attempts count only in the totals: %s", fewestToCompare, strings.Join(small, ", "))
	}
	return comparisons
}

func (p *pair) compareLatencies(slo *scenarios.SLO) (comparisons []comparison) {
	for i := range latencies {
		l := &latencies[i]
		// In overload the time between tokens is mostly stalls for prefill, and equal servers
		// settle into different patterns of them. Slow decode then shows in the other checks.
		routine := l.routine && (l.name != meanITL || !p.saturated)
		if !routine && l.limit(slo) == 0 || min(l.count(p.run), l.count(p.base)) < max(l.needs(), fewestToCompare) {
			continue
		}
		run, base := l.of(p.run, p.blocks), l.of(p.base, p.blocks)
		before := base.observed(p.blocks)
		if before == 0 && run.observed(p.blocks) == 0 {
			continue // as between the tokens of a prediction with no decode cost
		}
		// Drift between runs cannot be seen in one pair, and a queue multiplies it.
		rise, jitter := p.tolerance*p.gain, l.jitter
		if p.exact {
			rise, jitter = p.tolerance, time.Microsecond
		}
		comparisons = append(comparisons, comparison{
			Check: Check{Group: Baseline, Name: l.name, Stream: p.stream, Unit: unitSeconds, Value: new(run.observed(p.blocks)), Baseline: &before},
			label: l.label,
			limits: func(risk float64) (tolerated, limit float64) {
				// In a queue that never drains, luck adds up from block to block. The noise of
				// the load stands for that.
				noise := max(run.log().minus(base.log()).margin(p.blocks, risk), p.sizeNoise(risk)+p.loadNoise*(p.gain-1))
				tolerated = before*(1+rise) + jitter.Seconds()
				return tolerated, tolerated * math.Exp(min(noise, maxLogNoise))
			},
		})
	}
	return comparisons
}

// maxLogNoise keeps a limit finite. Noise never excuses twenty times the latency.
const maxLogNoise = 3

func (p *pair) compareShares(slo *scenarios.SLO, good share) (comparisons []comparison) {
	shares := slices.Clone(losses)
	if slo.MinGoodput != nil {
		shares = append(shares, good)
	}
	if p.run.reportCache() && p.base.reportCache() {
		shares = append(shares, hitRate)
	}
	for _, m := range shares {
		run, base := p.run.ratio(p.blocks, m.parts), p.base.ratio(p.blocks, m.parts)
		before := base.observed(p.blocks)
		if m.name == hitRate.name && before == 0 {
			continue
		}
		comparisons = append(comparisons, comparison{
			Check: Check{Group: Baseline, Name: m.name, Stream: p.stream, Unit: unitShare, Value: new(run.observed(p.blocks)), Baseline: &before},
			label: m.label, higherIsBetter: m.higherIsBetter,
			limits: func(risk float64) (tolerated, limit float64) {
				return p.shareLimits(m, before, run.minus(base).margin(p.blocks, risk))
			},
		})
	}
	return comparisons
}

// shareLimits lets a share worsen by the tolerance in points, as it does when an overloaded
// server slows by that much. A server that lost little may only lose about twice that.
func (p *pair) shareLimits(m share, before, noise float64) (tolerated, limit float64) {
	worsening := func(bad float64) float64 { return min(p.tolerance, bad+p.tolerance/10) }
	switch {
	case m.name == hitRate.name: // the tokens to compute may rise by the tolerance
		tolerated = max(before-p.tolerance*max(1-before, 0.1), 0)
		return tolerated, max(tolerated-noise, 0)
	case m.higherIsBetter:
		tolerated = max(before-worsening(1-before), 0)
		return tolerated, max(tolerated-noise, 0)
	case m.name == record.Failed.String():
		noise = 0 // errors are no part of queueing
	}
	tolerated = min(before+worsening(before), 1)
	return tolerated, min(tolerated+min(noise, max(mostShareNoise, before)), 1)
}
