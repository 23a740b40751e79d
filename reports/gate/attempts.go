package gate

import (
	"cmp"
	"context"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/resample"
)

// subject is the run that is judged, or its baseline.
type subject struct {
	*record.Run
	role    string // "run", "baseline", or among several, "baseline 2"
	all, ok attempts
}

func newSubject(ctx context.Context, role string, run *record.Run) (subject, error) {
	places, err := run.Order(ctx, func(r *record.Request) int64 { return int64(r.Scheduled) })
	all := attempts{run, places}.where(func(r *record.Request) bool { return !r.Warmup })
	return subject{Run: run, role: role, all: all, ok: all.where(isOK)}, cmp.Or(err, ctx.Err())
}

func (s subject) timed() bool { return !s.Warned(record.WarnNoSendTimes) }

// attempts are those of a run or a stream, without the warm-up, in order of sending.
type attempts struct {
	run    *record.Run
	places []int32
}

func (a attempts) len() int { return len(a.places) }

func (a attempts) at(i int, scratch *record.Request) *record.Request {
	return a.run.At(int(a.places[i]), scratch)
}

// each yields the attempts with their places in the run. One is valid until the next.
func (a attempts) each(yield func(int32, *record.Request) bool) {
	var scratch record.Request
	for i := 0; i < a.len() && yield(a.places[i], a.at(i, &scratch)); i++ {
	}
}

func isOK(r *record.Request) bool { return r.Outcome == record.OK }

func (a attempts) where(keep func(*record.Request) bool) attempts {
	n := a.count(keep)
	if n == a.len() {
		return a
	}
	kept := attempts{a.run, make([]int32, 0, n)}
	for place, r := range a.each {
		if keep(r) {
			kept.places = append(kept.places, place)
		}
	}
	return kept
}

func (a attempts) count(counts func(*record.Request) bool) (n int) {
	for _, r := range a.each {
		if counts(r) {
			n++
		}
	}
	return n
}

func (a attempts) byStream() map[string]attempts {
	streams := map[string]attempts{}
	for place, r := range a.each {
		streams[r.Stream] = attempts{a.run, append(streams[r.Stream].places, place)}
	}
	return streams
}

// span is the seconds from the first attempt to the last.
func (a attempts) span() float64 {
	var first, last record.Request
	return (a.at(a.len()-1, &last).Scheduled - a.at(0, &first).Scheduled).Seconds()
}

// reportCache reports whether the server counted cached tokens, as a summary's CacheReported does.
func (a attempts) reportCache() bool {
	for _, r := range a.each {
		if isOK(r) && r.CachedTokens >= 0 && r.PromptTokens > 0 {
			return true
		}
	}
	return false
}

// buffered is as a summary's Buffered.
func (a attempts) buffered() bool {
	var s record.Summary
	s.Outcomes.OK = a.count(isOK)
	s.Replies.Buffered = a.count(func(r *record.Request) bool { return r.Buffered })
	return s.Buffered()
}

// More blocks pin the noise down better, but only while each is longer than the spells in which attempts share
// their luck. Ten to twenty is the usual compromise for the output of a queue.
const (
	usualBlocks   = 20
	longBlocks    = 10 // for runs with long busy periods
	shortestBlock = 4  // attempts; a shorter block is hardly a stretch of the run
)

// blocks says into how many stretches to cut a, which must not be empty.
func (a attempts) blocks() int {
	n := usualBlocks
	if periodsSpanBlocks := meanBusyPeriod(a) > float64(a.len())/usualBlocks; periodsSpanBlocks {
		n = longBlocks
	}
	return max(min(n, a.len()/shortestBlock), 1)
}

// A sample is what one attempt adds to a figure, as in slo.Target.Sample.
type sample func(*record.Request) (part, whole float64)

func (a attempts) samples(blocks int, of sample) resample.Samples {
	var scratch record.Request
	at := func(i int) (part, whole float64) { return of(a.at(i, &scratch)) }
	return resample.Samples{N: a.len(), Blocks: blocks, At: at}
}

// promptLength and replyLength make means over the attempts that have one, as a refused one may not.
func promptLength(r *record.Request) (part, whole float64) {
	return float64(r.PromptTokens), float64(min(r.PromptTokens, 1))
}

func replyLength(r *record.Request) (part, whole float64) {
	return float64(r.OutputTokens), float64(min(r.OutputTokens, 1))
}

// computedTokens are those of the prompt that were not cached. A server always computes the last one.
func computedTokens(r *record.Request) float64 {
	return float64(max(r.PromptTokens-max(r.CachedTokens, 0), 1))
}
