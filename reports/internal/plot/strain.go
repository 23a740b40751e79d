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

	// In its worst spell the queue grew, or stood near its peak, From one time To another, as so many Arrived.
	From, To time.Duration
	Arrived  int
	// StartRate is the first tokens a second from then until the queue had gone.
	StartRate float64
	// AtOnce says that they came in a moment, beside the time that they took to serve.
	AtOnce bool
}

// A queue is gone under the first of these shares of its peak, and near the peak over the second.
const gone, near = 0.05, 0.95

// Strain is false for a run with no send times, or in which nothing waited.
func (r *Run) Strain() (s Strain, known bool) {
	if !r.timed() || len(r.backlog().depth) == 0 {
		return s, false
	}
	if r.strain == nil {
		r.strain = new(strainOf(r))
	}
	return *r.strain, true
}

func strainOf(r *Run) (s Strain) {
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

	s.MostWaiting = peakOf(depth)
	spell := worstSpell(depth, gone*s.MostWaiting)
	peak, high := peakOf(spell), 0
	for i := 1; i < len(spell); i++ {
		if rose := spell[i].Y >= spell[i-1].Y; rose && spell[i].Y >= near*peak {
			high = i
		}
	}
	at := func(p chart.Point) time.Duration { return time.Duration(p.X * float64(time.Second)) }
	drained := at(spell[len(spell)-1])
	s.From, s.To = at(spell[0]), at(spell[high])
	s.AtOnce = s.To-s.From < (drained-s.From)/burstParts
	s.count(r, drained)
	return s
}

func peakOf(depth []chart.Point) float64 {
	return slices.MaxFunc(depth, func(a, b chart.Point) int { return cmp.Compare(a.Y, b.Y) }).Y
}

// worstSpell is the stretch above a depth in which the most time was spent waiting. It runs from the rise that led
// to it until the step that ended it.
func worstSpell(depth []chart.Point, above float64) (worst []chart.Point) {
	most := -1.0
	for first := 0; first < len(depth); first++ {
		last, waited := first, 0.0
		for ; last+1 < len(depth) && depth[last].Y > above; last++ {
			waited += depth[last].Y * (depth[last+1].X - depth[last].X)
		}
		if waited > most {
			for first > 0 && depth[first-1].Y > 0 && depth[first-1].Y < depth[first].Y {
				first--
			}
			worst, most = depth[first:last+1], waited
		}
		first = last
	}
	return worst
}

func (s *Strain) count(run *Run, drained time.Duration) {
	const rounding = time.Microsecond // of a time that has been seconds
	started, latest := 0, s.From+rounding
	for _, r := range run.All() {
		if r.Sent >= s.From-rounding && r.Sent <= s.To+rounding {
			s.Arrived++
		}
		if first := r.Sent + r.TTFT; r.TTFT > 0 && first > s.From && first <= drained+rounding {
			started, latest = started+1, max(latest, first)
		}
	}
	s.StartRate = float64(started) / (latest - s.From).Seconds()
}
