package plot

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/reports/internal/chart"
)

// Strain is the facts from which a page says why a run went as it did.
type Strain struct {
	// Worst is the stretch with the highest mean TTFT.
	Worst Split
	// MostWaiting is the queue's peak, and MostRunning and FullestKV the like. The last is 0 if it is unknown.
	MostWaiting, MostRunning, FullestKV float64

	// The queue grew to that peak, or stood near it, From one time To another, as so many Arrived.
	From, To time.Duration
	Arrived  int
	// StartRate is the first tokens a second from then until the queue had gone.
	StartRate float64
	// AtOnce says that they came in a moment, beside the time that they took to serve.
	AtOnce bool
}

// Strain is false for a run with no send times, or in which nothing waited.
func (r *Run) Strain() (s Strain, known bool) {
	// A queue is gone under the first of these shares of its peak, and near the peak over the second.
	const gone, near = 0.05, 0.8
	if !r.timed() || len(r.backlog().depth) == 0 {
		return s, false
	}
	t, depth := r.timeline(), r.backlog().depth
	for _, b := range t.bins {
		if b.split.MeanTTFT() > s.Worst.MeanTTFT() {
			s.Worst = b.split
		}
		s.MostRunning = max(s.MostRunning, b.replying/t.width.Seconds())
	}
	for _, sample := range r.Samples {
		s.FullestKV = max(s.FullestKV, sample.KVUsage)
	}

	peak := slices.MaxFunc(depth, func(a, b chart.Point) int { return cmp.Compare(a.Y, b.Y) })
	first := slices.Index(depth, peak)
	last, high := first, first
	for first > 0 && depth[first-1].Y > gone*peak.Y {
		first--
	}
	for ; last+1 < len(depth) && depth[last].Y > gone*peak.Y; last++ {
		if rose := depth[last+1].Y >= depth[last].Y; rose && depth[last+1].Y >= near*peak.Y {
			high = last + 1
		}
	}
	at := func(i int) time.Duration { return time.Duration(depth[i].X * float64(time.Second)) }
	s.MostWaiting, s.From, s.To = peak.Y, at(first), at(high)
	s.AtOnce = s.To-s.From < (at(last)-s.From)/burstParts
	s.count(r, at(last))
	return s, true
}

func (s *Strain) count(run *Run, drained time.Duration) {
	const rounding = time.Microsecond // of a time that has been seconds
	started := 0
	for _, r := range run.All() {
		if r.Sent >= s.From-rounding && r.Sent <= s.To+rounding {
			s.Arrived++
		}
		if first := r.Sent + r.TTFT; r.TTFT > 0 && first > s.From && first <= drained+rounding {
			started++
		}
	}
	s.StartRate = float64(started) / max(drained-s.From, rounding).Seconds()
}
