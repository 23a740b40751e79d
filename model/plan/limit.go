package plan

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	// maxHeld is the most requests, over all queues, that a limit is tried at.
	maxHeld = 20_000

	// confidence is the chance that a fresh run stays under the bound.
	confidence = 0.95

	// Replications are as many as requestBudget pays for at one candidate limit.
	requestBudget   = 60_000
	minReplications = 4
	maxReplications = 20

	maxAskedReplications = 1000

	// closeEnough is how far above the lowest possible TTFT a limit may go when
	// the target is out of reach. A limit of 1 would reject much and gain little.
	closeEnough = 1.1
)

// choice is the outcome of a search for one limit.
type choice struct {
	limit        int
	met          bool
	capped       bool // the search stopped at maxHeld
	bound        bound
	floor        bound // at the smallest limit, if the target is not met
	replications int
}

// bound is an upper bound on TTFT, as a multiple of the target that it comes nearest to.
type bound struct {
	ratio  float64
	target target
}

// solution is a deployment with its limits chosen.
type solution struct {
	deployment *model.Deployment
	overload   overload
	requests   choice
	tokens     choice // vLLM only
}

// solve chooses d's limits. Each is searched with every other lifted, so that
// it is enough on its own. Without a target the limits stay as they are.
func (p *planner) solve(d *model.Deployment, rough bool) solution {
	sol := solution{deployment: d, overload: p.overloadOf(d)}
	if len(p.targets) == 0 {
		return sol
	}
	choose := func(l limiter) choice {
		c := limitSearch{p, unlimited(d), l, sol.overload}.choose(rough)
		sol.deployment = l.with(sol.deployment, c.limit)
		return c
	}
	sol.requests = choose(limiterOf(d))
	if hasTokenLimit(d) {
		sol.tokens = choose(queuedTokens)
	}
	return sol
}

// limitSearch looks for the largest safe value of one limiter. Its candidates
// are in steps of the limiter's grain.
type limitSearch struct {
	*planner
	open     *model.Deployment // with no limits
	limiter  limiter
	overload overload
}

// choose brackets the limit on one draw and then, unless rough, lowers it until
// the bound over all replications holds. The same seeds serve every candidate.
func (s limitSearch) choose(rough bool) choice {
	step, requests := s.limiter.grain(s.mix)
	top := max(1, int(maxHeld/requests/float64(s.limiter.copies(s.open))))
	guess := s.guess(s.open, s.limiter, s.overload)

	c := choice{replications: 1}
	bounds := map[int]bound{}
	search := func(within span, allowed float64) int {
		within.low, within.tolerance = 1, 0.02
		return within.largest(func(n int) bool {
			b := s.bound(n, c.replications, allowed)
			bounds[n] = b
			return b.ratio <= allowed
		})
	}
	n := search(span{high: top, guess: guess * 3 / 4, step: guess / 4}, 1)
	if !rough {
		size := s.size + float64(s.sustained(s.open, s.overload, s.queued(n)).Size())
		c.replications = cmp.Or(s.replications, min(max(int(requestBudget/size), minReplications), maxReplications))
		if n > 0 {
			n = search(span{high: n, guess: n - n/10, step: n / 20}, 1)
		}
	}
	if c.met = n > 0; !c.met {
		c.floor = s.bound(1, c.replications, math.Inf(1))
		if n = search(span{high: top, guess: 2}, closeEnough*c.floor.ratio); n <= 1 {
			n, bounds[1] = 1, c.floor
		}
	}
	c.limit, c.bound, c.capped = n*step, bounds[n], n == top
	return c
}

// queued is how many requests all queues together hold at candidate n.
func (s limitSearch) queued(n int) float64 {
	_, requests := s.limiter.grain(s.mix)
	return float64(n*s.limiter.copies(s.open)) * requests
}

func (s limitSearch) at(n int) *model.Deployment {
	step, _ := s.limiter.grain(s.mix)
	return s.limiter.with(s.open, n*step)
}

// bound gives the worst of the bounds under the scenario and under overload. It
// gives up, with an infinite ratio, at the first draw above allowed.
func (s limitSearch) bound(n, replications int, allowed float64) bound {
	d := s.at(n)
	loads := s.loads(d, s.overload, s.queued(n))
	draws := make([][]bound, len(loads))
	for i := range draws {
		draws[i] = make([]bound, replications)
	}
	var own record.Summary
	within := each(len(loads)*replications, func(i int) bool {
		load, draw := i%len(loads), i/len(loads)
		summary := s.simulate(loads[load], d, s.trial(draw, nil)).Summary
		if loads[load] == s.patient && draw == 0 {
			own = summary
		}
		draws[load][draw] = worst(s.targets, summary)
		return draws[load][draw].ratio <= allowed
	})
	if !within || n > 1 && s.strands(own) {
		return bound{ratio: math.Inf(1)}
	}
	bounds := make([]bound, len(loads))
	for i := range loads {
		bounds[i] = upperBound(draws[i])
	}
	return slices.MaxFunc(bounds, compareBounds)
}

// strands reports whether a client would give up in this draw, though none
// would at the smallest limit.
func (s limitSearch) strands(own record.Summary) bool {
	timeout := s.scenario.Client.Timeout.Seconds()
	return timeout > 0 && own.TTFT.Max >= timeout &&
		s.simulate(s.patient, s.at(1), s.trial(0, nil)).Summary.TTFT.Max < timeout
}

// upperBound is the one-sided prediction limit for one more draw, and never less than the worst seen.
func upperBound(draws []bound) bound {
	b := slices.MaxFunc(draws, compareBounds)
	if n := float64(len(draws)); n > 1 {
		ratios := make([]float64, len(draws))
		for i, draw := range draws {
			ratios[i] = draw.ratio
		}
		mean, deviation := stat.MeanStdDev(ratios, nil)
		t := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(confidence)
		b.ratio = max(b.ratio, mean+t*deviation*math.Sqrt(1+1/n))
	}
	return b
}

// lower returns the largest request limit, up to an earlier choice, that is safe here.
func (s limitSearch) lower(c choice) int {
	return span{low: 1, high: c.limit, guess: c.limit, step: c.limit / 10, tolerance: 0.02}.
		largest(func(n int) bool { return s.bound(n, c.replications, 1).ratio <= 1 })
}
