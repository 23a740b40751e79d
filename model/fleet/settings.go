package fleet

import (
	"math"
	"slices"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/choose"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/scenarios"
)

// mostHarm is the goodput that a limit may cost the scenario itself.
const mostHarm = 0.004

// pinsLimits reports whether Options.Vary decides how the fleet sheds.
func (z *sizer) pinsLimits() bool {
	return slices.ContainsFunc([]string{
		lever.QueuedRequests, lever.QueuedTokens, lever.WaitingTimeout, lever.RouterCap, lever.PrefillCap,
	}, z.pinned)
}

// promising is where the search of a layout starts: the usual best route, the largest cache, and nothing shed.
func (z *sizer) promising(f *fleet) *deploy.Deployment {
	p := f.panel()
	d := f.apportioned(p.Present)
	if !z.pinsLimits() {
		d = p.Lift(d)
	}
	if steps := f.tier.Largest(z.curve); steps > 0 && !z.pinned(lever.HostCache) {
		d = f.tier.With(d, steps)
	}
	policy := lever.LeastLoaded
	if z.curve.Max() >= lever.SomeReuse {
		policy = lever.CacheAware
	}
	for _, routed := range p.Routes(d) {
		if lever.PolicyOf(routed) == policy && !z.pinned(lever.RouterPolicy) {
			return routed
		}
	}
	return d
}

// alternatives lists d with one of plan's levers moved.
func (z *sizer) alternatives(f *fleet, d *deploy.Deployment) (others []*deploy.Deployment) {
	p, own := f.panel(), f.bench.of(f.d).own()
	full := &evaluate.Stress{Summary: own.Summary, Work: own.Work, Capacity: p.Measure(d).Capacity}
	for _, shape := range p.Shapes(z.curve.Max()) {
		if !shape.LastResort {
			others = append(others, shape.Options(d, full)...)
		}
	}
	others = append(others, p.Undo(d, lever.RouterPolicy))
	if !z.pinsLimits() && !lever.IsOpen(p.Present) {
		others = append(others, p.Limited(d), p.Lift(d))
	}
	if !z.pinsLimits() && allowsShedding(f.bench.Scenario) {
		others = append(others, shedding(p, d, full)...)
	}
	return slices.DeleteFunc(others, func(other *deploy.Deployment) bool {
		changes := p.Changes(other)
		pointless := len(f.apart) > 0 && slices.Contains(changes, lever.Priorities)
		return pointless || f.blindsRouter(other) || slices.ContainsFunc(changes, func(key string) bool {
			return key != lever.RouterLimits && z.pinned(key)
		})
	})
}

// blindsRouter reports whether a fleet that must survive a loss would turn off its router's retries or its breaker,
// as a new limit asks. Those are what take a dead replica out before its health checks do.
func (f *fleet) blindsRouter(d *deploy.Deployment) bool {
	was, is := &f.base.Router, &d.Router
	return f.bench.survive > 0 && (is.Attempts != was.Attempts || is.NoBreaker != was.NoBreaker)
}

// allowsShedding reports whether a smaller fleet might meet the SLO by turning requests away.
func allowsShedding(s *scenarios.Scenario) bool {
	allows := func(o *scenarios.SLO) bool {
		return o.MaxRejected != nil && *o.MaxRejected > 0 || o.MinGoodput != nil && *o.MinGoodput < 1
	}
	return allows(&s.SLO) || slices.ContainsFunc(s.Streams, func(st scenarios.Stream) bool { return allows(&st.SLO) })
}

// shedding lists d under a few values of the limit that suits it best.
func shedding(p *lever.Panel, d *deploy.Deployment, full *evaluate.Stress) (limited []*deploy.Deployment) {
	limits := p.Limits(d, full)
	if len(p.Targets.Waits()) == 0 || len(limits) == 0 {
		return nil
	}
	l := slices.MinFunc(limits, timeoutFirst)
	for _, share := range []float64{1.25, 1, 0.7, 0.4} {
		value := min(max(math.Round(share*l.Guess/l.Grain), 1)*l.Grain, l.Most)
		limited = append(limited, l.With(p.Lift(d), value))
	}
	return limited
}

// simplify takes back each change without which the fleet still holds, and halves a cache that it cannot do without.
func (f *fleet) simplify() {
	p := f.panel()
	try := func(d *deploy.Deployment) bool {
		holds := f.bench.holds(d)
		if holds {
			f.d = d
		}
		return holds
	}
	try(p.Edit(f.d, func(*deploy.Deployment) {})) // a single replica has no route
	if changes := p.Changes(f.d); slices.ContainsFunc(changes, lever.Admits) {
		try(p.Limited(f.d))
	}
	for _, key := range p.Changes(f.d) {
		if !lever.Admits(key) && !try(p.Undo(f.d, key)) && key == lever.HostCache {
			steps := f.cacheSteps() / 2
			for ; steps >= f.tier.SmallestUseful() && try(f.tier.With(f.d, steps)); steps /= 2 {
			}
		}
	}
}

// cacheSteps is the size of the fleet's host tier, if that differs from the one of its layout.
func (f *fleet) cacheSteps() int {
	tokens, _ := f.d.HostTokens()
	if f.d.HiCache == f.base.HiCache {
		return 0
	}
	return f.tier.StepsNear(tokens)
}

// guard gives a fleet that sheds nothing the limit that keeps its targets in overload, if one costs it nothing.
func (f *fleet) guard() {
	p, b := f.panel(), f.bench
	if !lever.IsOpen(f.d) || len(p.Targets.Waits()) == 0 || len(f.apart) > 0 {
		return
	}
	// The overload is run on the fleet itself, so its own settings are the ones to start from.
	own := &lever.Panel{Present: f.d, Workload: p.Workload}
	s := choose.New(own, choose.OverloadOf(p.Workload, f.d), 0)
	least := b.of(f.d).own().Summary.Final.Goodput - mostHarm
	limits := s.LimitsOf(s.Now)
	slices.SortStableFunc(limits, timeoutFirst)
	for _, l := range limits[:min(len(limits), 2)] {
		c := s.Safest(f.d, l)
		if c != nil && !f.blindsRouter(c.Deployment) &&
			b.of(c.Deployment).own().Summary.Final.Goodput >= least && b.holds(c.Deployment) {
			f.d = c.Deployment
			return
		}
	}
}

// timeoutFirst prefers a time-out, which turns away only those that would be late, and suits a fleet of any size.
func timeoutFirst(a, b lever.Limit) int {
	switch lever.WaitingTimeout {
	case a.Key:
		return -1
	case b.Key:
		return 1
	}
	return 0
}

// settingsOf names those of d that the search chooses.
func settingsOf(d *deploy.Deployment) (words []string) {
	if slices.Max(sizesOf(d)) > 1 {
		words = append(words, lever.PolicyOf(d))
	}
	if tokens, _ := d.HostTokens(); tokens > 0 {
		words = append(words, "host cache")
	}
	if d.PriorityScheduling {
		words = append(words, "priorities")
	}
	return words
}
