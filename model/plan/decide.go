package plan

import (
	"context"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/choose"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/hitrate"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/internal/search"
	"github.com/spillway-llm/spillway/scenarios"
)

// planner holds what all the searches of one plan share. Its evaluator keeps the first error, so only Advise looks.
type planner struct {
	*choose.Search
	replications int

	given *deploy.Deployment
	tier  hosttier.Tier
	curve hitrate.Curve
	cache hosttier.Choice
}

func newPlanner(ctx context.Context, s *scenarios.Scenario, d *deploy.Deployment, opt Options) (*planner, error) {
	if err := Check(s, d, opt); err != nil {
		return nil, err
	}
	tier, err := hosttier.New(d)
	if err != nil {
		return nil, err
	}
	present := lever.Enforced(tier.Simulable())
	if !tier.Starts() {
		present = tier.With(present, 0)
	}
	// With no limit a PD cluster would fail the requests that wait longest, and they belong to the mix.
	open, err := lever.Lifted(present).
		With("transfer.bootstrap_timeout=0s", "transfer.waiting_timeout=0s", "tenants=null")
	if err != nil {
		return nil, err
	}
	workload, err := evaluate.New(ctx).Observe(s, open)
	if err != nil {
		return nil, err
	}
	curve, err := hitrate.Replay(ctx, s)
	if err != nil {
		return nil, err
	}

	p := &planner{replications: opt.Replications, given: d, tier: tier, curve: curve}
	p.cache = p.sizeCache(workload, present)
	if p.cache.Reason == hosttier.DefaultTooLarge {
		present = p.withCache(present)
	}
	panel := &lever.Panel{Present: present, Workload: workload}
	p.Search = choose.New(panel, choose.OverloadOf(workload, p.withCache(present)), p.replications)
	return p, nil
}

// sizeCache chooses a host tier for d, behind a cap that a limit could plausibly amount to.
func (p *planner) sizeCache(w *evaluate.Workload, d *deploy.Deployment) hosttier.Choice {
	bare := lever.Sealed(p.tier.With(d, 0))
	if wait := w.Targets.Waits().Loosest(); wait > 0 {
		size := w.Measure(bare)
		bare.Router.MaxConcurrentRequests = int(min(math.Ceil(size.Held+size.Capacity*wait), math.MaxInt32))
	}
	return p.tier.Choose(w, bare, p.curve)
}

// withCache is d with the chosen tier, if there is one.
func (p *planner) withCache(d *deploy.Deployment) *deploy.Deployment {
	if p.cache.Steps == 0 {
		return d
	}
	return p.tier.With(d, p.cache.Steps)
}

// searches reports whether goodput can tell settings apart. If nothing bounds a wait, a queue without end scores best.
func (p *planner) searches() bool { return len(p.Targets.Waits()) > 0 }

// explore returns the finalists, the best first.
func (p *planner) explore() []*choose.Candidate {
	start := p.withCache(p.Present)
	if !p.searches() {
		return []*choose.Candidate{p.Of(start)}
	}
	shapes := p.Shapes(p.curve.Max())
	finalists := p.Explore(start, shapes)

	// Another route changes the cache that is needed, and much more capacity the load that is an overload.
	const muchMore = 1.5
	best := finalists[0]
	if slices.Contains(best.Changes, lever.RouterPolicy) && p.cache.Reason == hosttier.GainsEnough {
		p.cache = p.sizeCache(p.Workload, best.Deployment)
		start = p.withCache(p.Undo(best.Deployment, lever.HostCache))
		finalists = p.Explore(start, nil)
	}
	best = finalists[0]
	if p.behindLimits(best).Capacity > muchMore*p.Overload.Reference.Capacity {
		p.Search = choose.New(p.Panel, choose.OverloadOf(p.Workload, best.Deployment), p.replications)
		finalists = p.Explore(best.Deployment, nil)
	}
	return p.enlargeCache(finalists)
}

// enlargeCache moves to the smallest larger tier that meets the SLO, if the chosen one does not.
func (p *planner) enlargeCache(finalists []*choose.Candidate) []*choose.Candidate {
	best, from := finalists[0], max(p.cache.Steps, p.cache.Wanted)
	mayGrow := p.cache.Reason == hosttier.GainsEnough || p.cache.Reason == hosttier.Suffices
	if p.Meets(best) || !mayGrow || from >= p.cache.Top || p.tier.Sizing == hosttier.NoFlag {
		return finalists
	}
	meets := func(steps int) bool {
		d := p.tier.With(best.Deployment, steps)
		return p.Meets(p.Of(d)) || p.Meets(p.Of(p.Lift(d)))
	}
	if !meets(p.cache.Top) {
		return finalists
	}
	// The SLO is usually missed narrowly, so start at the small end.
	larger := search.Span{Low: from + 1, High: p.cache.Top - 1, Step: (p.cache.Top - from) / 8}
	p.cache.Enlarge(larger.Smallest(meets))
	return p.Explore(p.withCache(best.Deployment), nil)
}

func (p *planner) confirm(finalists []*choose.Candidate) *choose.Candidate {
	var winner *choose.Candidate
	if p.searches() {
		winner = p.Confirm(finalists, p.Shapes(p.curve.Max()))
	} else {
		winner = p.Prune(finalists[0])
	}
	if p.cache.Steps > 0 && winner.HiCache != p.withCache(winner.Deployment).HiCache {
		p.cache.Decline(hosttier.NoGain)
	}
	return winner
}

// gateway finds the one cap that best stands in for the winner's limits.
func (f *findings) gateway() *Gateway {
	switch {
	case !f.searches():
		return &Gateway{Reason: "the scenario sets no target on TTFT"}
	case f.DecodeIsUnknown():
		return &Gateway{Reason: "a cap counts requests until their last token, and the cost of decoding is unknown"}
	}
	open := lever.Sealed(f.winner.Deployment)
	s := choose.New(&lever.Panel{Present: open, Workload: f.Workload}, f.Overload, f.replications)
	best := s.Confirm([]*choose.Candidate{s.Climb(open, s.Cap(open, &f.Overload.Reference))}, nil)
	g := &Gateway{
		MaxInFlight: best.Router.MaxConcurrentRequests,
		Goodput:     best.Goodput(ownDraws), OverloadGoodput: best.OverloadGoodput(ownDraws),
	}
	if g.MaxInFlight == 0 {
		g.Reason = "no cap on requests in flight serves more than none does"
	}
	return g
}
