package evaluate

import (
	"time"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
)

const (
	// shedShare is the least share of rejections at which a deployment counts as shedding its overload.
	shedShare = 0.1
	// A rejection is quick if it takes no more than quickShare of the tightest target on a wait.
	quickShare = 0.1
)

// Stress is what one draw of an overload does to a deployment.
type Stress struct {
	// Summary covers the attempts that were sent while the overload was steady, and Work the whole run.
	Summary record.Summary
	sim.Work
	// Bound also allows for the start, in which caches are cold and a cap lets in a crowd.
	Bound Bound
	// Capacity is the requests a second that the whole fleet completes.
	Capacity float64
	// Lingering is the share of attempts that are lost, and not told so quickly.
	Lingering float64
}

// Sheds reports whether the excess is turned away. Otherwise it piles up, and the figures depend on the run's length.
func (s *Stress) Sheds() bool { return s.Summary.RejectedRate >= shedShare }

// Run sends one draw of the overload to d.
func (o *Overload) Run(d *deploy.Deployment, draw int) Stress {
	w := o.workload
	load := o.load()
	load.Warmup = sim.MaxTime // the window does the counting
	targets := slo.Targets(w.Scenario)
	win := window{
		from: o.settled, to: o.end, quickly: seconds(quickShare * w.Targets.Waits().Tightest()),
		start: record.NewTally(targets), steady: record.NewTally(targets),
	}
	result := w.watch(load, Resized(d, o.replicas), draw, win.add)

	s := Stress{Summary: win.steady.Summary(), Work: result.Work}
	s.Summary.Kind = record.Predicted
	start := win.start.Summary()
	s.Bound = w.Targets.Worst(w.Scenario, &s.Summary)
	if start.Outcomes.OK >= fewestToJudge {
		// The start is the smaller and noisier part, so it counts by half.
		cold := w.Targets.Worst(w.Scenario, &start)
		cold.Ratio = (cold.Ratio + s.Bound.Ratio) / 2
		s.Bound = worstOf(s.Bound, cold)
	}
	fleet := float64(max(1, d.Replicas)) / float64(o.replicas)
	s.Capacity = max(fleet*win.completed/(o.end-o.settled).Seconds(), tiny)
	s.Lingering = 1 - s.Summary.Goodput - float64(win.quick)/float64(max(s.Summary.Requests, 1))
	return s
}

// fewestToJudge is the served requests below which a start is too short to matter to a p99.
const fewestToJudge = 100

// window tallies an overload's start and its steady part apart, and leaves out its tail, in which the load ebbs.
type window struct {
	from, to      time.Duration
	quickly       time.Duration
	start, steady *record.Tally

	quick int // rejections
	// completed counts each served request by the share of its life that lies in the steady part. Whole requests
	// would make the count depend on where the window cuts a wave of long replies.
	completed float64
}

func (w *window) add(r *record.Request) {
	r.Warmup = false
	switch {
	case r.Sent < w.from:
		w.start.Add(r)
	case r.Sent < w.to:
		w.steady.Add(r)
		if r.Outcome == record.Rejected && r.E2E <= w.quickly {
			w.quick++
		}
	}
	if inside := min(r.Sent+r.E2E, w.to) - max(r.Sent, w.from); r.Outcome == record.OK && inside > 0 {
		w.completed += float64(inside) / float64(r.E2E)
	}
}
