package gate

import (
	"iter"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// withPeriods yields each attempt, and whether it opens a busy period: a stretch in which some attempt was always
// waiting for its first token.
func (a attempts) withPeriods() iter.Seq2[*record.Request, bool] {
	return func(yield func(*record.Request, bool) bool) {
		var busyUntil time.Duration
		for _, r := range a.each {
			if !yield(r, r.Sent >= busyUntil) {
				return
			}
			if isOK(r) {
				busyUntil = max(busyUntil, firstToken(r))
			}
		}
	}
}

func firstToken(r *record.Request) time.Duration { return r.Sent + r.TTFT }

// meanBusyPeriod is the size of the period that the average attempt was in. A period of n attempts counts n times, so
// this is the sum of the squares of the sizes, over the attempts.
func meanBusyPeriod(a attempts) float64 {
	var size, squares float64
	for _, opens := range a.withPeriods() {
		if opens {
			squares += size * size
			size = 0
		}
		size++
	}
	return (squares + size*size) / float64(a.len())
}

// queueing describes how much a run's attempts waited for each other.
type queueing struct {
	// gain is how many percent the mean TTFT rises when the server slows by one.
	gain float64
	// saturated says that the server was overloaded.
	saturated bool
}

const (
	// The luckiest attempts, one in so many, are taken to have met no queue. The very luckiest may be a timing error.
	luckyOneIn = 20
	// A server is saturated if TTFT is so many times the service time, or if it serves under this percent.
	saturatedStretch       = 8
	saturatedServedPercent = 90
)

// queueingOf finds the gain by perturbation analysis, which reads from one run what a slightly slower server would
// have done. If all work takes 1% longer, a first token slips by 1% of all the work since its busy period began. The
// gain is the sum of those stretches over the sum of the TTFTs. Shedding pins the queue's length, so a stretch also
// starts again at each attempt that was lost.
//
// That treats the server as one queue. A fleet always has some attempt waiting, though none may queue, and so it
// would seem to have one endless period. The gain is therefore capped at 2·TTFT/service − 1, which is 1 where nothing
// waits, and above the TTFT/service of a single queue with random arrivals and service.
func queueingOf(a attempts) queueing {
	var origin time.Duration
	var slip, ttft, tokens float64          // sums over ok attempts
	perToken := make([]float64, 0, a.len()) // the TTFT of each, over its tokens
	for r, opens := range a.withPeriods() {
		if opens || !isOK(r) {
			origin = r.Sent
		}
		if !isOK(r) {
			continue
		}
		ttft += r.TTFT.Seconds()
		slip += max(firstToken(r)-origin, r.TTFT).Seconds()
		tokens += computedTokens(r)
		perToken = append(perToken, r.TTFT.Seconds()/computedTokens(r))
	}
	if ttft <= 0 {
		return queueing{gain: 1}
	}
	slices.Sort(perToken)
	served := len(perToken)
	service := tokens * perToken[served/luckyOneIn]
	mostGain := 2*ttft/service - 1
	return queueing{
		gain:      max(min(slip/ttft, mostGain), 1),
		saturated: ttft > saturatedStretch*service || 100*served < saturatedServedPercent*a.len(),
	}
}
