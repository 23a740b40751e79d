// Package plan turns a scenario and a deployment into settings: the admission
// limit, the size of the host cache tier, and the flags that set them. It also
// sweeps keys over a grid and draws hit-rate curves.
//
// Start with [Advise] in plan.go. The limit is searched in limit.go, under the
// load that overload.go builds; the cache is sized in hicache.go. Every figure
// comes from [model.Simulate], and the same input gives the same advice.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// maxPlanRequests bounds the scenario, which is simulated about a hundred times.
const maxPlanRequests = 1_000_000

// Options adjust [Advise]. The zero value is ready to use.
type Options struct {
	// Replications is the number of draws behind the bound on each candidate
	// limit. Zero picks 4 to 20, fewer for a large scenario.
	Replications int
	// Progress, if set, is told each step as it starts.
	Progress func(step string)
}

// Advise chooses the admission limit and the host cache for s on d, and
// predicts the result. An SLO that cannot be met is not an error: see
// [Advice.Feasible]. Errors are faults in s or d, or the context's.
func Advise(ctx context.Context, s *scenarios.Scenario, d *model.Deployment, opt Options) (*Advice, error) {
	if d.Prefill.TokensPerS <= 0 {
		return nil, errors.New("plan needs the prefill rate: give --deployment or --url, or --set prefill.tokens_per_s=N")
	}
	tier, err := prepare(s, d, opt)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	p := newPlanner(ctx, fail, s)
	p.replications = opt.Replications
	step := func(name string) {
		if opt.Progress != nil {
			opt.Progress(name)
		}
	}

	step("searching for the limit")
	current := p.observe(tier.startable())
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	f := &findings{planner: p, given: d, tier: tier, current: current}
	f.outcome = p.outcomeOf(tier.with(d, 0))

	step("sizing the host cache")
	if f.cache = p.sizeCache(tier, f.deployment); f.cache.steps > 0 {
		f.uncached = new(f.outcome)
		f.settle()
	}

	step("comparing limits")
	a := f.advice()

	step("finding the headroom")
	a.Headroom = p.headroom(f.outcome)
	if !a.Feasible {
		step("finding what would meet the SLO")
		a.Remedies = p.remedies(f.outcome)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	f.explain(a)
	return a, nil
}

// Check reports what [Advise] would refuse however d's costs turn out, so that
// a server need not be measured in vain.
func Check(s *scenarios.Scenario, d *model.Deployment, opt Options) error {
	_, err := prepare(s, d, opt)
	return err
}

func prepare(s *scenarios.Scenario, d *model.Deployment, opt Options) (hostTier, error) {
	if n := opt.Replications; n < 0 || n == 1 || n > maxAskedReplications {
		return hostTier{}, fmt.Errorf("%d replications: choose from 2 to %d", n, maxAskedReplications)
	}
	if size := s.Size(); size > maxPlanRequests {
		return hostTier{}, fmt.Errorf("the scenario has about %s requests, and plan takes at most %s: shorten its durations, which keeps the mix and the rate",
			units.Count(size), units.Count(maxPlanRequests))
	}
	return newHostTier(d)
}

// planner holds what all searches over one scenario share. The first failed
// simulation cancels ctx, after which simulations are empty and searches run
// out at once; so only Advise looks for errors.
type planner struct {
	ctx  context.Context
	fail context.CancelCauseFunc

	scenario *scenarios.Scenario
	patient  *scenarios.Scenario // no client gives up, so no long wait is hidden
	size     float64             // expected requests
	targets  []target
	mix      mix

	replications int // 0 to choose by size
}

func newPlanner(ctx context.Context, fail context.CancelCauseFunc, s *scenarios.Scenario) *planner {
	patient := *s
	patient.Client.Timeout = 0
	return &planner{ctx: ctx, fail: fail, scenario: s, patient: &patient, size: max(1, float64(s.Size())), targets: targetsOf(s)}
}

func (p *planner) simulate(s *scenarios.Scenario, d *model.Deployment, t model.Trial) *model.Result {
	if p.ctx.Err() == nil {
		result, err := model.Simulate(s, d, t)
		if err == nil {
			return result
		}
		p.fail(err)
	}
	return &model.Result{}
}

// trial is the nth draw. Draw 0 is the scenario's own on the fitted server, as
// predict shows it; the others also draw the fit's uncertainty.
func (p *planner) trial(n int, each func(*record.Request)) model.Trial {
	// A large odd stride keeps these apart from the seeds that a user would try next.
	return model.Trial{Seed: p.scenario.Seed + uint64(n)*0x9e3779b97f4a7c15, Uncertain: n > 0, Record: each}
}

// draws is how many draws of the scenario a budget of requests pays for.
func (p *planner) draws(budget float64, most int) int { return min(max(int(budget/p.size), 1), most) }

func (p *planner) tightest() target {
	return slices.MinFunc(p.targets, func(a, b target) int { return cmp.Compare(a.seconds, b.seconds) })
}

// outcome is a solution and what it does.
type outcome struct {
	solution
	predicted *model.Result
	saturated saturation
	missed    []Miss
}

func (p *planner) outcomeOf(d *model.Deployment) outcome {
	o := outcome{solution: p.solve(d, false)}
	o.predicted = p.simulate(p.scenario, o.deployment, p.trial(0, nil))
	o.missed = misses(p.scenario, o.predicted.Summary)

	l, full := limiterOf(d), o.deployment
	if l.get(full) == 0 {
		full = l.with(full, p.guess(d, l, o.overload))
	}
	o.saturated = p.saturate(full, o.overload, float64(l.get(full)*l.copies(d)))
	return o
}
