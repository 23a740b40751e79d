package slo

import (
	"fmt"
	"slices"
)

// Verdict holds a finding for each limit that applies: the whole run's first, then each stream's.
//
// It has three states. It passed; or it missed, because a figure is on the wrong side of its limit; or neither,
// because something could not be measured. Other settings can mend a miss, but it takes another run or another SLO to
// mend a lack of data.
type Verdict []Finding

// Passed reports whether every target was measured and met.
func (v Verdict) Passed() bool {
	return !slices.ContainsFunc(v, func(f Finding) bool { return !f.Passed() })
}

// Missed reports whether any figure is on the wrong side of its limit, or nothing was served.
func (v Verdict) Missed() bool {
	return slices.ContainsFunc(v, func(f Finding) bool { return f.Missed })
}

// Served is the key of a finding that the run served nothing, or that a stream with limits sent nothing. No such
// finding is made when all is well, and it has no limit or value.
const Served = "served"

// Finding is how the whole run, or one stream, stands against one target.
type Finding struct {
	*Target
	Stream string // empty for the whole run

	Limit float64
	// Implied says that no SLO sets this limit of 0: it is a loss that nothing makes room for.
	Implied bool
	// Value rests on so many Samples, and means nothing if there are none.
	Value   float64
	Samples int

	// Missed says that Value is on the wrong side of Limit. That counts even if the samples are too few to pass.
	Missed bool
	Lack   Lack
}

// Passed reports whether the target was measured and met.
func (f Finding) Passed() bool { return !f.Missed && f.Lack == NoLack }

// Lack says why a target could not be measured.
type Lack uint8

// What a finding may lack.
const (
	NoLack          Lack = iota
	NothingSent          // no attempt came after the warm-up
	TooFewServed         // fewer ok attempts than the target needs
	TooFewTimed          // enough ok attempts, but too few of them have this latency
	CacheUnreported      // the server did not count cached tokens
	Buffered             // replies were held back or not streamed
	Unanswered           // more replies had no answer than the quantile leaves out
)

// Need says what kept the target from being measured and, where the scenario can mend that, how. It is empty if
// nothing did.
func (f Finding) Need() string {
	switch f.Lack {
	case NothingSent:
		if f.Stream == "" {
			return "the run sent nothing after the warm-up: run it for longer"
		}
		return "the stream has limits but sent nothing after the warm-up: run it for longer"
	case TooFewServed:
		need := fmt.Sprintf("%s needs at least %d ok attempts, and there are %d: send more requests",
			f.Label, f.Needs(), f.Samples)
		if f.Needs() > fewestSamples {
			need += ", or set a lower quantile"
		}
		return need
	case TooFewTimed:
		return fmt.Sprintf("%s needs %d replies that have %s, and there are %d: %s, or drop this limit",
			f.Label, f.Needs(), f.timing.needs, f.Samples, f.timing.remedy)
	case Buffered:
		return f.Label + " is unknown, as replies did not come token by token: " +
			"stream them, and turn off buffering and compression in any proxy"
	case Unanswered:
		return fmt.Sprintf("%s is unknown, as over %d%% of the replies ended with no answer: "+
			"raise output_tokens, so that reasoning can end", f.Label, 100-f.Percent)
	case CacheUnreported:
		return "the server reported no cached tokens, so the hit rate is unknown"
	default:
		return ""
	}
}
