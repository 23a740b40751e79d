package gate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/resample"
	"github.com/spillway-llm/spillway/scenarios"
)

// Each figure is put to a one-sided test: is the run worse than its baseline by more than the tolerance? It fails only
// if it is beyond the tolerance by more than noise could make it.
//
// A gate makes many such tests, and each is a chance of a false alarm. The Bonferroni correction gives each an equal
// part of falseAlarms, so that more streams do not mean more alarms. It holds however the figures are related.
const falseAlarms = 0.01

// fewestToCompare attempts make enough blocks to show their noise.
const fewestToCompare = resample.FewestBlocks * shortestBlock

// A comparison is a check whose limit is not yet known, as that depends on how many there are.
type comparison struct {
	Check
	label  string
	whose  string // the Baseline figure is, if not "the baseline's"
	floor  bool   // higher is better
	limits limits
}

// limits returns the worst value that the tolerance allows, and the same with the noise that is exceeded with
// probability risk.
type limits func(risk float64) (tolerated, limit float64)

func (r *Result) checkBaselines(ctx context.Context, s *scenarios.Scenario, run subject, o Options) error {
	type made struct {
		start       time.Time
		comparisons []comparison
	}
	var all []made
	for i, baseline := range o.baselines() {
		role := "baseline"
		if len(o.baselines()) > 1 {
			role += " " + strconv.Itoa(i+1)
		}
		base, err := newSubject(ctx, role, baseline)
		if err != nil {
			return err
		}
		all = append(all, made{baseline.Start, r.compareWith(ctx, s, run, base, o)})
	}
	slices.SortStableFunc(all, func(a, b made) int { return a.start.Compare(b.start) })
	var oldestFirst []comparison
	for _, m := range all {
		oldestFirst = append(oldestFirst, m.comparisons...)
	}
	return r.decide(ctx, r.pool(oldestFirst))
}

// compareWith makes the comparisons with one baseline, if that can be used. It stops short once ctx is done.
func (r *Result) compareWith(ctx context.Context, s *scenarios.Scenario, run, base subject, o Options) []comparison {
	r.checkEvidence(base)
	for _, w := range base.Warnings {
		sameInRun := run.Warned(w.Code)
		if w.Message = "in the " + base.role + ", " + w.Message; !sameInRun {
			r.warn(w)
		}
	}
	if run.all.len() == 0 || base.all.len() == 0 || !r.checkWorkload(run, base, o.AllowDifferent) {
		return nil
	}
	if ctx.Err() != nil {
		return nil
	}
	whole := newPair(run.all, base.all)
	whole.slo, whole.within = &s.SLO, slo.Targets(s)
	whole.otherWorkload = o.AllowDifferent && run.Fingerprint != base.Fingerprint
	if ctx.Err() != nil {
		return nil
	}
	whole.allowance = newAllowance(whole, s, run, base, o.Tolerance)

	r.checkStreamed(whole)

	if min(run.ok.len(), base.ok.len()) < fewestToCompare {
		r.addOnce(Check{Group: Evidence, Name: "comparable_size", Message: fmt.Sprintf(
			"a comparison needs at least %d ok attempts in each run, and these have %s and %s: send more requests",
			fewestToCompare, units.Count(run.ok.len()), units.Count(base.ok.len()))})
		return whole.compare(ctx, slo.Share)
	}
	return slices.Concat(
		r.comparePrefill(ctx, run, base, whole.allowance),
		whole.compareAll(ctx),
		r.compareStreams(ctx, s, whole),
	)
}

// checkStreamed fails a run that hides the times between tokens which its baseline shows.
func (r *Result) checkStreamed(p pair) {
	if p.run.buffered() && !p.base.buffered() && figureNamed(itlMean).of(p.base) > 0 {
		r.addOnce(Check{Group: Evidence, Name: "run_streamed", Stream: p.stream, Message: "the baseline's replies " +
			"came token by token and the run's did not, so decoding cannot be compared: " +
			"turn off buffering and compression in any proxy"})
	}
}

// addOnce is for a check that each of several baselines may fail alike.
func (r *Result) addOnce(c Check) {
	if !slices.ContainsFunc(r.Checks, func(other Check) bool { return other.Title() == c.Title() }) {
		r.add(c)
	}
}

// decide gives each comparison its limit and its verdict, and warns of those that only noise let pass.
func (r *Result) decide(ctx context.Context, comparisons []comparison) error {
	risk := falseAlarms / float64(len(comparisons))
	var unsure []string
	for _, c := range comparisons {
		if err := ctx.Err(); err != nil {
			return err
		}
		tolerated, limit := c.limits(risk)
		c.Limit, c.Passed = &limit, c.isWithin(limit)
		c.Message = fmt.Sprintf("%s is %s against %s %s, %s the %s that tolerance and noise allow",
			c.label, c.Format(c.Value), cmp.Or(c.whose, "the baseline's"), c.Format(c.Baseline),
			relation(c.Passed, c.floor), c.Format(c.Limit))
		r.add(c.Check)
		if c.Passed && !c.isWithin(tolerated) {
			unsure = append(unsure, c.Title())
		}
	}
	if len(unsure) > 0 {
		r.warn(warn.WithinNoise.Newf("worse than the tolerance, but within what noise can do: %s; "+
			"longer runs with the same seed would tell", strings.Join(unsure, ", ")))
	}
	return nil
}

func (c *comparison) isWithin(bound float64) bool {
	if c.floor {
		return *c.Value >= bound
	}
	return *c.Value <= bound
}

// pair is the whole of two runs, or one stream of each.
type pair struct {
	stream        string
	run, base     attempts
	blocks        int
	slo           *scenarios.SLO // adds the figures that it bounds to those that are always compared
	within        record.Targets
	allowance     allowance
	otherWorkload bool // the runs may have asked for different things
}

func newPair(run, base attempts) pair {
	return pair{run: run, base: base, blocks: min(run.blocks(), base.blocks())}
}

// compareStreams compares each stream by itself, as a small one's regression would vanish in the totals.
func (r *Result) compareStreams(ctx context.Context, s *scenarios.Scenario, whole pair) (comparisons []comparison) {
	run, base := whole.run.byStream(), whole.base.byStream()
	if len(base) < 2 {
		return nil
	}
	var small []string
	for _, name := range slices.Sorted(maps.Keys(base)) {
		if min(run[name].len(), base[name].len()) < fewestToCompare {
			small = append(small, name)
			continue
		}
		p := newPair(run[name], base[name])
		p.stream, p.slo = name, streamSLO(s, name)
		p.within, p.allowance, p.otherWorkload = whole.within, whole.allowance, whole.otherWorkload
		if !whole.run.buffered() {
			r.checkStreamed(p)
		}
		comparisons = append(comparisons, p.compareAll(ctx)...)
	}
	if len(small) > 0 {
		r.warn(warn.StreamNotCompared.Newf("streams with under %d attempts count only in the totals: %s",
			fewestToCompare, strings.Join(small, ", ")))
	}
	return comparisons
}

func streamSLO(s *scenarios.Scenario, name string) *scenarios.SLO {
	for i := range s.Streams {
		if s.Streams[i].Name == name {
			return &s.Streams[i].SLO
		}
	}
	return &scenarios.SLO{}
}

func (p pair) compareAll(ctx context.Context) []comparison {
	return slices.Concat(p.compare(ctx, slo.Seconds), p.compare(ctx, slo.Share), p.compareReplies(ctx))
}

// compare makes the comparisons of the latencies or of the shares. It stops short once ctx is done.
func (p pair) compare(ctx context.Context, unit slo.Unit) (comparisons []comparison) {
	for _, f := range figures {
		if ctx.Err() != nil || f.Unit != unit || !p.wants(f) || !p.canTell(f) {
			continue
		}
		now := f.statistic(p.run, p.blocks, p.within)
		if ctx.Err() != nil {
			break
		}
		before := f.statistic(p.base, p.blocks, p.within)
		if isIdle(f, now.Observed(), before.Observed()) {
			continue
		}
		c := p.comparisonOf(f.name, string(f.Unit), now, before)
		c.label, c.floor, c.limits = f.Label, f.Floor, p.allowance.limitsOf(f, now, before)
		comparisons = append(comparisons, c)
	}
	return comparisons
}

// wants reports whether the figure is one to compare.
func (p pair) wants(f figure) bool {
	switch isLoss := f.Unit == slo.Share && !f.Floor; {
	case isLoss, f.name == ttftMean, f.name == ttftP99, f.name == hitRate:
		return true
	case f.name == itlMean:
		// In overload the time between tokens is mostly stalls for prefill, and equal servers settle into different
		// patterns of them. Slow decode then shows in the other checks.
		return !p.allowance.saturated
	}
	return f.boundedBy(p.slo)
}

// canTell reports whether both runs hold what the figure needs.
func (p pair) canTell(f figure) bool {
	switch {
	case f.name == hitRate:
		return p.run.reportCache() && p.base.reportCache()
	case f.isBetweenTokens() && (p.run.buffered() || p.base.buffered()):
		return false
	case f.Unit == slo.Seconds:
		return min(f.samplesIn(p.run), f.samplesIn(p.base)) >= max(f.Needs(), fewestToCompare)
	}
	return true
}

// isIdle reports whether a comparison would say nothing: the baseline had no hits to lose, or neither run takes any
// time, as between the tokens of a prediction with no decode cost.
func isIdle(f figure, now, before float64) bool {
	if f.Unit == slo.Seconds {
		return before == 0 && now == 0
	}
	return f.name == hitRate && before == 0
}
