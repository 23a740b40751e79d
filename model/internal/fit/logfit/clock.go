package logfit

import (
	"context"
	"math"

	"github.com/spillway-llm/spillway/model/internal/schedlog"
)

// clock is how a log shows the time between two prefill lines, to far better than the
// second of SGLang's own time stamps.
type clock int

const (
	// ownTokens: the logged throughput is the line's tokens over that time.
	ownTokens clock = iota
	// lastTokens: it is the tokens of the line before, as in releases up to the spring of 2026.
	lastTokens
	// fineStamps: no throughput is logged, but the stamps have fractions, as under Dynamo.
	fineStamps
)

// clockOf finds which it is. A log seldom names its release, so the two ways to
// read a throughput are tried against the stamps.
func clockOf(ctx context.Context, queues []*schedlog.Queue) clock {
	const (
		mostMiss = 2.0 // seconds; a lost line should not outvote the rest
		clearly  = 0.9
	)
	var misses [fineStamps]float64
	var throughput, fractions bool
	for _, q := range queues {
		var last *schedlog.Batch
		for _, b := range paced(ctx, q.Batches) {
			if b.Decode {
				continue
			}
			throughput = throughput || b.Throughput > 0
			fractions = fractions || b.At.Nanosecond() != 0
			if last != nil && b.Throughput > 0 && !last.At.IsZero() {
				for by := range fineStamps {
					miss := min(math.Abs(by.gap(last, b)-fineStamps.gap(last, b)), mostMiss)
					misses[by] += miss * miss
				}
			}
			last = b
		}
	}
	switch {
	case !throughput && fractions:
		return fineStamps
	case misses[lastTokens] < clearly*misses[ownTokens]:
		return lastTokens
	}
	return ownTokens
}

// gap returns the seconds from one prefill line of a queue to the next, or 0.
func (c clock) gap(last, next *schedlog.Batch) float64 {
	switch {
	case c == fineStamps && !last.At.IsZero():
		return max(next.At.Sub(last.At).Seconds(), 0)
	case c == fineStamps, next.Throughput <= 0:
		return 0
	case c == lastTokens:
		return float64(last.Tokens) / next.Throughput
	}
	return float64(next.Tokens) / next.Throughput
}

// leads lists the passes that a gap may measure in the releases with this clock, the likeliest first.
func (c clock) leads(overlap bool) []int {
	switch {
	case c == ownTokens:
		return []int{ended, late}
	case overlap:
		return []int{builtAhead, built, ended, late}
	}
	return []int{built, ended}
}
