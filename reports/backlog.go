package reports

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// backlog is the queue as the client saw it: attempts that were sent and had no first token yet. It
// includes those in prefill, so it is a little longer than the server's own count.
type backlog struct {
	// depth steps with every change, against seconds.
	depth []point
	// ahead is how many were waiting when each attempt was sent, and alone whether it was the only
	// one in flight until its first token. Both are indexed like the requests.
	ahead []int
	alone []bool
}

// waited returns how long r was in the backlog. A request that is turned away on arrival never joins.
func waited(r *record.Request) time.Duration {
	switch {
	case r.TTFT > 0:
		return r.TTFT
	case r.Outcome == record.Rejected && r.Reason != record.ReasonQueueTimeout:
		return 0
	}
	return r.E2E
}

func newBacklog(requests []record.Request) backlog {
	type arrival struct {
		at    time.Duration
		index int
	}
	arrivals := make([]arrival, len(requests))
	var departures []time.Duration
	for i := range requests {
		r := &requests[i]
		arrivals[i] = arrival{r.Sent, i}
		if wait := waited(r); wait > 0 {
			departures = append(departures, r.Sent+wait)
		}
	}
	slices.SortFunc(arrivals, func(a, b arrival) int { return cmp.Or(cmp.Compare(a.at, b.at), a.index-b.index) })
	slices.Sort(departures)

	b := backlog{ahead: make([]int, len(requests)), alone: make([]bool, len(requests))}
	waiting, latest := 0, -1
	step := func(at time.Duration, by int) {
		if n := len(b.depth); n == 0 || b.depth[n-1].x != at.Seconds() {
			before := point{at.Seconds(), float64(waiting)}
			b.depth = append(b.depth, before, before)
		}
		waiting += by
		b.depth[len(b.depth)-1].y = float64(waiting)
	}
	var busyUntil time.Duration
	for _, a := range arrivals {
		for ; len(departures) > 0 && departures[0] <= a.at; departures = departures[1:] {
			step(departures[0], -1)
		}
		b.ahead[a.index] = waiting
		r := &requests[a.index]
		if waited(r) == 0 {
			continue
		}
		if latest >= 0 && a.at < requests[latest].Sent+waited(&requests[latest]) {
			b.alone[latest] = false
		}
		b.alone[a.index], latest = a.at >= busyUntil, a.index
		busyUntil = max(busyUntil, a.at+max(r.TTFT, r.E2E))
		step(a.at, +1)
	}
	for _, at := range departures {
		step(at, -1)
	}
	return b
}
