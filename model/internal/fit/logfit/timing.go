package logfit

import (
	"context"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
	"github.com/spillway-llm/spillway/model/internal/schedlog"
)

type timing = evidence.Timing

// leastTimings is the fewest among which a median can outvote one stall.
const leastTimings = 3

// gapTimings pairs each gap in a chain with the pass that is lead places after its line.
// With a lead below -1 the first gaps are of passes before the chain, and are left out.
func gapTimings(ctx context.Context, chains []chain, lead int) (timings []timing) {
	for _, c := range chains {
		for i, p := range paced(ctx, c) {
			if ran := i + lead; i > 0 && p.gap > 0 && ran >= 0 && ran < len(c) && !c[ran].waited {
				timings = append(timings, timing{Seconds: p.gap, Passes: 1, Work: c[ran].work()})
			}
		}
	}
	return timings
}

// The pass that a gap measures, counted from the line that ends the gap.
const (
	// Old releases write a line as its batch is built. With overlap the one before is only launched then.
	builtAhead, built = -2, -1
	// New ones write it as the batch ends, but after the next is launched. Where that launch waits
	// for the GPU, as it can with speculative decoding, the line is a batch late.
	ended, late = 0, 1
)

// alignedTimings chooses the pass that the gaps measure: the first of the leads, unless another fits clearly better.
func alignedTimings(ctx context.Context, chains []chain, leads []int) (timings []timing, lead int) {
	const badMisfit = 0.1
	timings, lead = gapTimings(ctx, chains, leads[0]), leads[0]
	usual := misfit(timings)
	toBeat := 0.8 * usual
	if lead == ended { // the releases that do so are seldom late, so that takes more proof
		if toBeat = usual / 2; usual <= badMisfit {
			return timings, lead
		}
	}
	for _, other := range leads[1:] {
		paired := gapTimings(ctx, chains, other)
		// Passes of one size cannot tell a wrong pairing from a right one.
		otherSize := func(t timing) bool { return t.Work.NewTokens != paired[0].Work.NewTokens }
		if len(paired) < leastTimings || !slices.ContainsFunc(paired, otherSize) {
			continue
		}
		if m := misfit(paired); m < toBeat {
			timings, lead, toBeat = paired, other, m
		}
	}
	return timings, lead
}

// misfit is the mean error of a straight line through the first timings of prefill. Wild
// ones weigh little and count as 1, so that a few stalls cannot decide it.
func misfit(timings []timing) (mean float64) {
	const enough = 10_000
	n := min(len(timings), enough)
	tokens, seconds, weights := make([]float64, n), make([]float64, n), make([]float64, n)
	for i := range n {
		tokens[i], seconds[i] = timings[i].Work.NewTokens, timings[i].Seconds
		weights[i] = 1 / seconds[i] / seconds[i]
	}
	overhead, perToken := stat.LinearRegression(tokens, seconds, weights, false)
	if !(overhead >= 0 && perToken > 0) {
		overhead, perToken = stat.LinearRegression(tokens, seconds, weights, true)
	}
	for i := range n {
		mean += min(math.Abs(math.Log((overhead+perToken*tokens[i])/seconds[i])), 1) / float64(n)
	}
	return mean
}

// clocksAgree checks the gaps against the time stamps. They differ if lines were lost, or if
// several servers wrote to one file with nothing to tell them apart.
func clocksAgree(ctx context.Context, chains []chain) bool {
	var gaps, stamps float64
	for _, c := range chains {
		first, last := c[0].At, c[len(c)-1].At
		if first.IsZero() || last.IsZero() {
			continue
		}
		stamps += last.Sub(first).Seconds()
		for _, p := range paced(ctx, c[1:]) {
			gaps += p.gap
		}
	}
	// Stamps are rounded to a second, so each chain's span has a deviation of 0.4 s.
	// This allows nearly four deviations of their sum, and a tenth besides.
	rounding := 1 + 1.5*math.Sqrt(float64(len(chains)))
	return math.Abs(gaps-stamps) <= rounding+stamps/10
}

const (
	// stampSpan is long enough for the rounding of its time stamps to matter little.
	stampSpan = 20 * time.Second
	// leastStampSpan still gives a rough rate, where that is all there is.
	leastStampSpan = 5 * time.Second
)

// tally adds up passes that time stamps have timed.
type tally struct{ seconds, passes, tokens float64 }

func (t *tally) add(more tally) {
	t.seconds += more.seconds
	t.passes += more.passes
	t.tokens += more.tokens
}

// stampTimings times stretches of the chains by their time stamps, for logs that
// have no finer clock. They show a rate, and no overhead or attention.
func stampTimings(ctx context.Context, chains []chain) (timings []timing) {
	var stretches []tally
	var open tally
	for _, c := range chains {
		for i, p := range paced(ctx, c[1:]) {
			open.add(between(&c[i], p))
			if open.seconds >= stampSpan.Seconds() {
				stretches, open = append(stretches, open), tally{}
			}
		}
	}
	if n := len(stretches); n > 0 {
		stretches[n-1].add(open)
	} else if open.seconds >= leastStampSpan.Seconds() {
		stretches = append(stretches, open)
	}
	for _, s := range stretches {
		work := engine.Work{NewTokens: s.tokens / s.passes}
		timings = append(timings, timing{Seconds: s.seconds, Passes: s.passes, Work: work})
	}
	return timings
}

// between returns the pass that ran between two lines. A build that logs no
// throughput writes a line as its batch is built, and the others as it ends.
func between(last, next *pass) tally {
	if last.At.IsZero() || next.At.IsZero() {
		return tally{}
	}
	ran := next
	if next.Throughput == schedlog.Absent {
		ran = last
	}
	return tally{next.At.Sub(last.At).Seconds(), 1, float64(ran.Tokens)}
}
