package plan

import (
	"fmt"
	"math"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
)

const (
	maxReplicas   = 1024
	maxSchedulers = 4096
	maxSpeedup    = 1000
)

// remedies finds, for replicas, prefill rate and load in turn, the least change
// that meets the whole SLO once the limit is chosen anew.
func (p *planner) remedies(o outcome) []Remedy {
	d, found := o.deployment, []Remedy{}
	// Serving a share s of the requests suggests that 1/s times the capacity is needed.
	summary := o.predicted.Summary
	shortfall := float64(max(summary.Requests, 1)) / float64(max(summary.Outcomes.OK, 1))

	if n, ok := p.moreReplicas(o, shortfall); ok {
		noun := "replicas"
		if d.Mode == model.PD {
			noun = "prefill servers"
		}
		found = append(found, Remedy{"replicas", float64(n), fmt.Sprintf("%d %s in place of %d", n, noun, replicas(d))})
	}
	if rate, ok := p.fasterPrefill(d, shortfall); ok {
		found = append(found, Remedy{"prefill.tokens_per_s", rate, fmt.Sprintf("prefill at %s tok/s, %s times the present %s",
			units.Count(int64(math.Round(rate))), plainNumber(round(rate/d.Prefill.TokensPerS, 1)), units.Count(int64(math.Round(d.Prefill.TokensPerS))))})
	}
	if load, _ := p.maxLoad(p.scenario, o); load > 0 && load < p.load() {
		found = append(found, Remedy{"load", load, units.Share(load/p.load()) + " of this load"})
	}
	return found
}

// confirm moves a rough answer up, in growing strides, until a full plan of it meets the SLO.
func (p *planner) confirm(n, high int, with func(n int) *model.Deployment) (int, bool) {
	for stride := 1; n <= high && stride <= 32; n, stride = n+stride, stride*2 {
		if p.holds(p.scenario, p.solve(with(n), false).deployment) {
			return n, true
		}
	}
	return 0, false
}

func (p *planner) moreReplicas(o outcome, shortfall float64) (int, bool) {
	d, now := o.deployment, replicas(o.deployment)
	with := func(n int) *model.Deployment {
		c := *d
		c.Replicas = n
		c.Decode.Replicas = (d.Decode.Replicas*n + now - 1) / now
		// Every limit but the router's is already per replica.
		c.Router.MaxConcurrentRequests = (d.Router.MaxConcurrentRequests*n + now - 1) / now
		return &c
	}
	ok := func(n int) bool { return p.holds(p.scenario, with(n)) }
	guess := int(float64(now) * shortfall)
	high := min(maxReplicas, maxSchedulers/max(1, d.DP))
	return p.confirm(span{low: now + 1, high: high, guess: guess, step: guess / 8}.smallest(ok), high, with)
}

func (p *planner) fasterPrefill(d *model.Deployment, shortfall float64) (float64, bool) {
	now := d.Prefill.TokensPerS
	with := func(i int) *model.Deployment {
		c := *d
		c.Prefill.TokensPerS = roundValue(i)
		return &c
	}
	speedup := float64(maxSpeedup)
	if hasClosedStream(p.scenario) {
		speedup = min(speedup, maxLoadRequests/p.size)
	}
	within := span{low: roundIndex(now * 1.01), high: roundIndex(now * speedup), guess: roundIndex(now * shortfall), step: 4}
	// Where prefill is not what is short, do not pay for a limit search at every rate.
	if !p.holds(p.scenario, unlimited(with(within.high))) {
		return 0, false
	}
	rough := within.smallest(func(i int) bool { return p.holds(p.scenario, p.solve(with(i), true).deployment) })
	i, ok := p.confirm(rough, within.high, with)
	return roundValue(i), ok
}
