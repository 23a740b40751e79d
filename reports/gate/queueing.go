package gate

import (
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// queueing describes the busy periods of a run: stretches in which some attempt was
// always waiting for its first token.
type queueing struct {
	// periodAttempts is the size of the period that the average attempt was in.
	periodAttempts float64
	// gain is how many percent the mean TTFT rises when the server slows by one.
	gain float64
	// saturated says that attempts mostly waited for each other.
	saturated bool
}

// queueingOf finds the gain by perturbation analysis. On a slower server a first token
// slips in proportion to all the work since its busy period began. Shedding pins the
// queue's length, so the count starts again at each attempt that was lost.
func queueingOf(a attempts) queueing {
	var origin, end time.Duration
	var size, squares, slip, ttft, tokens float64
	var perToken []float64
	for _, r := range a {
		if r.Sent >= end {
			origin, size = r.Sent, 0
		}
		size, squares = size+1, squares+2*size+1
		if r.Outcome != record.OK {
			origin = r.Sent
			continue
		}
		end = max(end, r.Sent+r.TTFT)
		ttft += r.TTFT.Seconds()
		slip += max(r.Sent+r.TTFT-origin, r.TTFT).Seconds()
		computed := computedTokens(r)
		tokens += computed
		perToken = append(perToken, r.TTFT.Seconds()/computed)
	}
	if ttft <= 0 {
		return queueing{gain: 1}
	}
	// A fleet always has some attempt waiting, though none may queue. The gain of a queue
	// is at most about twice TTFT over service time, which the luckiest attempts show.
	slices.Sort(perToken)
	service := tokens * perToken[len(perToken)/20]
	return queueing{
		periodAttempts: squares / float64(len(a)),
		gain:           max(min(slip/ttft, 2*ttft/service-1), 1),
		saturated:      ttft > 8*service || 10*len(perToken) < 9*len(a),
	}
}
