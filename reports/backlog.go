package reports

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// backlog is the queue as the client saw it: attempts that were sent and had no first token yet. It
// includes those in prefill, so it is a little longer than the server's own count.
type backlog struct {
	// depth steps with every change, against seconds.
	depth []point
	// The rest are indexed like the requests. position is how many left the queue while the attempt
	// waited: in a burst, the order of sending says little about the order in which the server took them.
	position []int
	// alone says that it was the only one in flight until its first token.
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

// moment is when something happened to one attempt.
type moment struct {
	at    time.Duration
	index int
}

func (m moment) compare(other moment) int {
	return cmp.Or(cmp.Compare(m.at, other.at), m.index-other.index)
}

func newBacklog(requests []record.Request) backlog {
	var arrivals, departures []moment
	for i := range requests {
		if r := &requests[i]; waited(r) > 0 {
			arrivals, departures = append(arrivals, moment{r.Sent, i}), append(departures, moment{r.Sent + waited(r), i})
		}
	}
	slices.SortFunc(arrivals, moment.compare)
	slices.SortFunc(departures, moment.compare)

	b := backlog{position: make([]int, len(requests)), alone: make([]bool, len(requests))}
	var arrived, left int
	var busyUntil time.Duration
	for left < len(departures) {
		if arrived == len(arrivals) || departures[left].at <= arrivals[arrived].at {
			d := departures[left]
			b.position[d.index] += left
			b.alone[d.index] = b.alone[d.index] && arrivals[arrived-1].index == d.index
			left++
			b.step(d.at, arrived-left)
			continue
		}
		a := arrivals[arrived]
		b.position[a.index], b.alone[a.index] = -left, a.at >= busyUntil
		busyUntil = max(busyUntil, a.at+max(requests[a.index].TTFT, requests[a.index].E2E))
		arrived++
		b.step(a.at, arrived-left)
	}
	return b
}

func (b *backlog) step(at time.Duration, waiting int) {
	before := point{x: at.Seconds()}
	n := len(b.depth)
	if n > 0 {
		before.y = b.depth[n-1].y
	}
	if n == 0 || b.depth[n-1].x != before.x {
		b.depth = append(b.depth, before, before)
	}
	b.depth[len(b.depth)-1].y = float64(waiting)
}

// peaks returns the greatest depth in each of n equal stretches of time.
func (b *backlog) peaks(n int) []point {
	end := b.depth[len(b.depth)-1].x
	peaks := make([]point, n)
	for i := range peaks {
		start := end * float64(i) / float64(n)
		peaks[i] = point{start + end/float64(2*n), b.depthAt(time.Duration(start * float64(time.Second)))}
	}
	for _, p := range b.depth {
		peak := &peaks[bin(p.x, 0, end, n)]
		peak.y = max(peak.y, p.y)
	}
	return peaks
}

// depthAt returns how many were waiting just after a time.
func (b *backlog) depthAt(at time.Duration) float64 {
	after := sort.Search(len(b.depth), func(i int) bool { return b.depth[i].x > at.Seconds() })
	if after == 0 {
		return 0
	}
	return b.depth[after-1].y
}
