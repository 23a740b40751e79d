package plot

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
)

// backlog is the queue as the client saw it: attempts that were sent and had no first token yet. It includes those in
// prefill, so it is a little longer than the server's own count.
type backlog struct {
	run *record.Run
	// depth is its value after each change, against seconds.
	depth []chart.Point
	// The rest are indexed like the requests. position is how many left the queue while the attempt waited: in a
	// burst, the order of sending says little about the order in which the server took them.
	position []int32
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

// ended is when r was over, also if only its first token was timed.
func ended(r *record.Request) time.Duration { return r.Sent + max(r.TTFT, r.E2E) }

// moment is when something happened to one attempt.
type moment struct {
	at    time.Duration
	index int
}

// moments returns when something happened to each attempt that waited, in order.
func moments(run *record.Run, when func(*record.Request) time.Duration) []moment {
	all := make([]moment, 0, run.Len())
	for i, r := range run.All() {
		if waited(r) > 0 {
			all = append(all, moment{when(r), i})
		}
	}
	slices.SortFunc(all, func(a, b moment) int { return cmp.Or(cmp.Compare(a.at, b.at), a.index-b.index) })
	return all
}

// newBacklog goes through arrivals and departures in order. At one instant, departures come first.
func newBacklog(run *record.Run) backlog {
	arrivals := moments(run, func(r *record.Request) time.Duration { return r.Sent })
	departures := moments(run, func(r *record.Request) time.Duration { return r.Sent + waited(r) })

	b := backlog{run: run, position: make([]int32, run.Len()), alone: make([]bool, run.Len())}
	b.depth = make([]chart.Point, 0, len(arrivals)+len(departures))
	var scratch record.Request
	var arrived int
	var busyUntil time.Duration
	for left, departure := range departures {
		for arrived < len(arrivals) && arrivals[arrived].at < departure.at {
			arrival := arrivals[arrived]
			b.position[arrival.index] = -int32(left)
			b.alone[arrival.index] = arrival.at >= busyUntil
			busyUntil = max(busyUntil, ended(run.At(arrival.index, &scratch)))
			arrived++
			b.step(arrival.at, arrived-left)
		}
		b.position[departure.index] += int32(left)
		if wasJoined := arrivals[arrived-1].index != departure.index; wasJoined {
			b.alone[departure.index] = false
		}
		b.step(departure.at, arrived-left-1)
	}
	return b
}

// step records a change of depth. Changes at one instant count as one.
func (b *backlog) step(at time.Duration, waiting int) {
	if n := len(b.depth); n > 0 && b.depth[n-1].X == at.Seconds() {
		b.depth = b.depth[:n-1]
	}
	b.depth = append(b.depth, chart.At(at.Seconds(), float64(waiting)))
}

// strokes draws each change of depth upright.
func (b *backlog) strokes() (points []chart.Point) {
	before := 0.0
	for _, p := range b.depth {
		points, before = append(points, chart.At(p.X, before), p), p.Y
	}
	return points
}

// peaks returns the greatest depth in each of n equal stretches of time.
func (b *backlog) peaks(n int) []chart.Point {
	end := b.depth[len(b.depth)-1].X
	peaks := make([]chart.Point, n)
	for i := range peaks {
		start := end * float64(i) / float64(n)
		middle := start + end/float64(2*n)
		peaks[i] = chart.At(middle, b.depthAt(time.Duration(start*float64(time.Second))))
	}
	for _, p := range b.depth {
		peak := &peaks[chart.Bin(p.X, 0, end, n)]
		peak.Y = max(peak.Y, p.Y)
	}
	return peaks
}

// depthAt returns how many were waiting just after a time.
func (b *backlog) depthAt(at time.Duration) float64 {
	after := sort.Search(len(b.depth), func(i int) bool { return b.depth[i].X > at.Seconds() })
	if after == 0 {
		return 0
	}
	return b.depth[after-1].Y
}
