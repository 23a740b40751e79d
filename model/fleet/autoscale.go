package fleet

import (
	"fmt"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/fleet/internal/hpa"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/internal/search"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/internal/variant"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	// usualStartup stands in for one that is not given. It is about what a large model takes from a warm disk.
	usualStartup = 5 * time.Minute
	// usualQueue is the threshold that guides recommend.
	usualQueue = 5
	// worthScaling is the least saving that pays for the moving parts.
	worthScaling = 0.1

	// Thresholds are tried in steps of thresholdRatio, up to mostSteps either side of the first guess.
	thresholdRatio = 1.04
	mostSteps      = 50
	firstWindow    = 2 * time.Minute
	// refineBudget is the requests that may be spent on other windows and bounds, each at about four replays.
	refineBudget = 12_000_000
)

// scaler tunes the autoscaler of one fleet.
type scaler struct {
	*bench
	// d is the fixed fleet, with its spares.
	d     *deploy.Deployment
	fixed outcome
}

// outcome is a rule, and what it gives on the scenario's own draw.
type outcome struct {
	*replay
	score evaluate.Score
}

// addAutoscaler returns the reasons to doubt what it adds.
func (z *sizer) addAutoscaler(r *Sizing, fleets []*fleet) (doubts []record.Warning) {
	i := slices.IndexFunc(fleets, (*fleet).scalable)
	if i < 0 {
		r.Warnings = append(r.Warnings, warn.SettingNotSimulated.Newf(
			"autoscaling is simulated for a colocated fleet with one pool, and none is among the options"))
		return nil
	}
	z.begin("tuning the autoscaler")
	s := &scaler{bench: z.whole, d: z.whole.withSpares(fleets[i].d)}
	if s.d.Startup == 0 && !s.d.Given("startup") {
		s.d.Startup = usualStartup
		doubts = append(doubts, warn.CostUnknown.Newf("The time that a new replica needs is unknown, and the "+
			"autoscaler is tuned for %s: time a pod from its creation until it is ready, and give that as startup.",
			units.Duration(usualStartup)))
	}
	signals := signalsOf(s.d)
	s.fixed = s.run(rule{signal: signals[0], window: firstWindow, Rule: hpa.Rule{
		Target: usualQueue, Min: s.d.Replicas, Max: s.d.Replicas, DownWindow: hpa.DefaultDownWindow,
	}}, true)
	best := s.tune(signals)
	usual := s.run(rule{signal: signals[0], Rule: hpa.Rule{
		Target: usualQueue, Min: 1, Max: s.d.Replicas, DownWindow: hpa.DefaultDownWindow,
	}}, true)
	r.Autoscaler = s.describe(best, usual, z.Match)
	r.Autoscaler.Option = i
	return doubts
}

// start is the fleet as the scenario begins: in proportion to its load then, as a rule would have left it.
func (s *scaler) start(r rule) *deploy.Deployment {
	sums := s.traffic.sums(s.traffic.peakLength())
	d := s.d.Clone()
	d.Replicas = min(max(int(math.Ceil(float64(s.d.Replicas)*sums[0]/floats.Max(sums))), r.Min), r.Max)
	return d
}

func (s *scaler) run(r rule, whole bool) outcome {
	replay := s.newReplay(r)
	return outcome{replay, s.Undergo(s.start(r), evaluate.Ordeal{Setup: replay.setup(), Whole: whole})}
}

// tune returns the rule that takes the fewest GPU-hours and holds the SLO, or else the fixed fleet.
func (s *scaler) tune(signals []signal) outcome {
	sums := s.traffic.sums(s.traffic.peakLength())
	needed := float64(s.d.Replicas - s.survive)
	bounds := hpa.Rule{
		Min: max(int(needed*floats.Min(sums)/floats.Max(sums)), 1) + s.survive, DownWindow: hpa.DefaultDownWindow,
		// The fixed fleet may use up all that the SLO forgives at the peak, and scaling needs some of that.
		Max: min(s.d.Replicas+int(math.Ceil(needed/8)), s.d.MostReplicas()),
	}
	if bounds.Min >= s.d.Replicas {
		return s.fixed
	}
	found := make([]outcome, len(signals))
	parallel.For(len(signals), func(i int) {
		r := rule{Rule: bounds, signal: signals[len(signals)-1-i], window: firstWindow}
		r.Target = s.atPeak(r.signal) / float64(s.d.Replicas)
		found[i] = s.bestThreshold(r, 4)
	})
	if !slices.ContainsFunc(found, outcome.exists) {
		return s.fixed
	}
	return s.confirm(s.refine(cheapest(found...)))
}

// atPeak is the mean of a signal while the fixed fleet is busiest.
func (s *scaler) atPeak(of signal) float64 {
	length := s.traffic.peakLength()
	end := min(int((s.traffic.busiest(length)+length)/scrapeEvery)+1, len(s.fixed.scrapes))
	return s.fixed.mean(of, end, length)
}

func (o outcome) exists() bool { return o.replay != nil }

// cheapest is the first of those that exist with the fewest replicas.
func cheapest(outcomes ...outcome) (best outcome) {
	for _, o := range outcomes {
		if o.exists() && (!best.exists() || o.meanReplicas() < best.meanReplicas()) {
			best = o
		}
	}
	return best
}

// stepped is r with its threshold so many steps higher, as a round number that the API can carry.
func stepped(r rule, steps int) rule {
	const finestTarget = 0.01
	exact := max(r.Target*math.Pow(thresholdRatio, float64(steps)), finestTarget)
	r.Target = search.RoundValue(search.RoundIndex(exact))
	return r
}

// bestThreshold searches from that of r for the highest that meets the SLO, and returns the cheapest that did, if any.
func (s *scaler) bestThreshold(r rule, stride int) (best outcome) {
	tried := map[float64]outcome{}
	steps := search.Span{Low: 1, High: 2 * mostSteps, Guess: mostSteps, Step: stride}
	steps.Largest(func(n int) bool {
		at := stepped(r, n-mostSteps)
		o, known := tried[at.Target]
		if !known {
			o = s.run(at, false)
			tried[at.Target] = o
		}
		passes := s.passes(o.score)
		if passes {
			best = cheapest(best, o)
		}
		return passes
	})
	return best
}

// refine tries other windows and bounds, two at a time, while that gains and the budget lasts.
func (s *scaler) refine(best outcome) outcome {
	const replaysEach, noticeable, mostTries = 4, 0.995, 12
	// A signal is faint in a small fleet, which a higher least keeps a rule out of. A longer window than these might
	// save more on this scenario, and would be slow to see a surge that it lacks.
	room := func(r *rule, parts int) int { return max((s.d.Replicas-r.Min)/parts, 1) }
	pairs := [][2]func(*rule){
		{func(r *rule) { r.window = time.Minute }, func(r *rule) { r.window = 5 * time.Minute }},
		{func(r *rule) { r.Min += room(r, 10) }, func(r *rule) { r.Min += 1 + room(r, 4) }},
		{func(r *rule) { r.Max = s.d.Replicas }, func(r *rule) { r.DownWindow = 15 * time.Minute }},
	}
	idle := 0
	for try := 0; try < min(int(refineBudget/(2*replaysEach*s.Size)), mostTries) && idle < len(pairs); try++ {
		var found [2]outcome
		parallel.For(len(found), func(i int) {
			r := best.rule
			pairs[try%len(pairs)][i](&r)
			if changed := r.Rule != best.rule.Rule || r.window != best.rule.window; changed && r.Min < s.d.Replicas {
				found[i] = s.bestThreshold(r, 2)
			}
		})
		other := cheapest(best, found[0], found[1])
		if idle++; other.meanReplicas() < noticeable*best.meanReplicas() {
			best, idle = other, 0
		}
	}
	return best
}

// confirm lowers the threshold until the rule holds with the same margin as a fleet must.
func (s *scaler) confirm(best outcome) outcome {
	if s.careless {
		return best
	}
	held := s.fixed
	lower := search.Span{High: mostSteps}
	lower.Smallest(func(steps int) bool {
		o := best
		if steps > 0 {
			o = s.run(stepped(best.rule, -steps), false)
		}
		holds := s.passes(o.score) && s.Confirm(sim.FarFromEvidence(s.start(o.rule), o.score.Result), func() sim.Setup {
			return s.newReplay(o.rule).setup()
		}).Holds
		if holds {
			held = o
		}
		return holds
	})
	return cheapest(s.fixed, held)
}

func (s *scaler) day(o outcome) Day {
	hours := o.meanReplicas() * float64(s.d.ServerGPUs()) * s.traffic.length.Hours()
	return Day{
		MeetsSLO: s.passes(o.score), Goodput: o.score.Summary.Final.Goodput, GPUHours: hours,
		ShareOfFixed: o.meanReplicas() / max(s.fixed.meanReplicas(), 1),
		Cost:         variant.Money(s.d, hours*s.d.PricePerGPUHour),
		Predicted:    o.score.Summary, Timeline: o.timeline(),
	}
}

func (s *scaler) describe(best, usual outcome, match map[string]string) *Autoscaler {
	const leastGrace = 30 // Kubernetes' default, in seconds
	r := best.rule
	a := &Autoscaler{
		Signal: r.signal.name, Query: r.signal.query(lever.Engine(s.d).Monitoring, match, r.window),
		WindowS: r.window.Seconds(), Threshold: r.Target, MinReplicas: r.Min, MaxReplicas: r.Max,
		ScaleDownWindowS: r.DownWindow.Seconds(), StartupS: s.d.Startup.Seconds(),
		GraceS: leastGrace * math.Ceil(max(best.score.Summary.E2E.Max, 1)/leastGrace),
		Day:    s.day(best), Fixed: s.day(s.fixed), Usual: s.day(usual),
	}
	a.Recommended = a.ShareOfFixed <= 1-worthScaling
	fixed := "the fixed fleet of " + countOf(s.d.Replicas, "replica")
	switch {
	case a.Recommended:
		a.Verdict = fmt.Sprintf("Scale on %s, at %g a replica, between %s and %s. That meets the SLO with a goodput "+
			"of %s, on %s of the GPU-hours of %s.", r.signal.label, r.Target, units.Count(r.Min),
			countOf(r.Max, "replica"), units.Share(a.Goodput), units.Share(a.ShareOfFixed), fixed)
	case a.ShareOfFixed < 1:
		a.Verdict = fmt.Sprintf("Keep %s. The best rule that meets the SLO saves only %s of its GPU-hours.",
			fixed, units.Share(1-a.ShareOfFixed))
	default:
		a.Verdict = fmt.Sprintf("Keep %s: %s.", fixed, s.whyFixed())
	}
	a.Verdict += fmt.Sprintf(" The usual queue of %d gives a goodput of %s, on %s of those hours.",
		usualQueue, units.Share(a.Usual.Goodput), units.Share(a.Usual.ShareOfFixed))
	return a
}

func (s *scaler) whyFixed() string {
	const steady, fewStarts = 0.7, 6
	sums := s.traffic.sums(s.traffic.peakLength())
	switch {
	case s.d.Replicas-s.survive == 1:
		return "it cannot be smaller"
	case s.traffic.length < fewStarts*s.d.Startup:
		return fmt.Sprintf("the scenario lasts %s, too short for replicas that take %s to start. Give a day of traffic",
			units.Duration(s.traffic.length.Round(time.Second)), units.Duration(s.d.Startup))
	case floats.Min(sums) >= steady*floats.Max(sums):
		return "the load is too steady for scaling to save anything"
	}
	return fmt.Sprintf("the load rises faster than replicas that take %s to start can follow, so no rule that saves "+
		"GPU-hours meets the SLO", units.Duration(s.d.Startup))
}
