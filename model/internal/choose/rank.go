package choose

import (
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/internal/lever"
)

// Smaller differences are within the noise of the draws, or too small to be worth a flag, and decide nothing.
const (
	// GoodputNoise is a point of the scenario's requests.
	GoodputNoise = 0.01
	// mostHarm is how far goodput may fall below that of the present settings. It leaves a fresh run room to stay
	// within a point of them.
	mostHarm = 0.004
	// slightGoodput parts candidates that are equal in all else.
	slightGoodput = 0.002

	reliabilityNoise = 0.1  // of the scenario's draws
	overloadNoise    = 0.04 // of the best goodput in overload
	// reshapeCost is the share of that goodput which a change must gain besides, unless it only bounds admission.
	// Such a change acts on every request, and rests on more of the model.
	reshapeCost = 0.02
	// BurstNoise is a factor. It is wide, since the scenario has no such burst: it only keeps a very short queue
	// from winning by its quick rejections.
	BurstNoise = 2
	// LingeringNoise is a fifth of the attempts in overload.
	LingeringNoise = 0.2

	// negligible is a goodput in overload that is as good as none.
	negligible = 0.005
)

// Best returns the best of a pool, and of equals the first. Each rule keeps those that are within noise of the best
// that is left, so later rules decide only between equals, and a candidate that falls out is simulated no further.
//
//  1. It meets the whole SLO on the scenario, if possible also by its flags alone.
//  2. It serves no less of the scenario in time than the present settings do.
//  3. If it meets the SLO, it does so on other draws as well, and keeps the latency targets in overload.
//  4. It has the highest goodput on the scenario, then in overload: a heavy one, a mild one, and a burst.
//  5. It rejects quickly, and changes the fewest settings.
func (s *Search) Best(e Effort, pool ...*Candidate) *Candidate {
	pool = keepBest(distinct(pool), 0, func(c *Candidate) float64 { return oneIf(s.Meets(c)) })
	pool = keepBest(pool, 0, s.withFlagsAlone)
	if len(pool) == 1 {
		return pool[0]
	}
	meets := s.Meets(pool[0])
	keeps := func(c *Candidate) float64 { return oneIf(c.Keeps(e)) }
	goodput := func(c *Candidate) float64 { return c.Goodput(e) }

	least := s.Now.Goodput(e) - mostHarm
	pool = keepBest(pool, 0, func(c *Candidate) float64 { return oneIf(c.Goodput(e) >= least) })
	if meets {
		pool = keepBest(pool, reliabilityNoise, func(c *Candidate) float64 { return c.reliability(e) })
		pool = keepBest(pool, 0, keeps)
	}
	pool = keepBest(pool, GoodputNoise, goodput)
	pool = s.bestInOverload(e, pool)
	pool = keepBest(pool, 0, func(c *Candidate) float64 { return -float64(s.flags(c)) })
	return keepBest(pool, slightGoodput, goodput)[0]
}

func (s *Search) bestInOverload(e Effort, pool []*Candidate) []*Candidate {
	if len(pool) == 1 {
		return pool
	}
	if slices.Max(measure(pool, func(c *Candidate) float64 { return c.OverloadGoodput(e) })) < negligible {
		return pool // rejections would only turn late requests into lost ones
	}
	for _, goodput := range []func(*Candidate, Effort) float64{(*Candidate).OverloadGoodput, (*Candidate).MildGoodput} {
		// As logarithms, so that the noise is a share.
		pool = keepBest(pool, overloadNoise, func(c *Candidate) float64 {
			return math.Log(max(goodput(c, e), negligible)) - reshapeCost*float64(lever.Reshapes(c.Changes))
		})
		pool = keepBest(pool, 0, func(c *Candidate) float64 { return oneIf(c.Keeps(e)) })
	}
	pool = keepBest(pool, math.Log(BurstNoise), func(c *Candidate) float64 { return math.Log(1 + c.Burst()) })
	// Quick rejections are not worth the whole point.
	pool = keepBest(pool, GoodputNoise/2, func(c *Candidate) float64 { return c.Goodput(e) })
	return keepBest(pool, LingeringNoise, func(c *Candidate) float64 { return -c.lingering(e) })
}

// Meets reports whether no settings could earn a better verdict on the scenario's own draw.
func (s *Search) Meets(c *Candidate) bool { return s.Satisfied(c.Own().Verdict) }

// withFlagsAlone scores what a user gets who pastes the flags, and leaves a cap on a stream for later: 2 if the SLO is
// met, 1 if that at least does no harm, and otherwise 0.
func (s *Search) withFlagsAlone(c *Candidate) float64 {
	if !slices.Contains(c.Changes, lever.TenantCaps) {
		return 1 + oneIf(s.Meets(c))
	}
	own, alone := Effort{Scenario: 1}, s.Of(s.Undo(c.Deployment, lever.TenantCaps))
	if s.Meets(alone) {
		return 2
	}
	return oneIf(alone.Goodput(own) >= s.Now.Goodput(own)-mostHarm)
}

// flags counts the changes. A host cache is free where prefill is what runs out: each token that it saves is
// capacity, though an overload, which cuts conversations short, may show too little of that. A cap on a stream counts
// twice, as it needs a gateway or new code in a client.
func (s *Search) flags(c *Candidate) int {
	n := len(c.Changes)
	if slices.Contains(c.Changes, lever.HostCache) && s.Overload.Reference.Bottleneck() == "prefill" {
		n--
	}
	if slices.Contains(c.Changes, lever.TenantCaps) {
		n++
	}
	return n
}

// keepBest keeps, in their order, those whose figure is within noise of the highest.
func keepBest(pool []*Candidate, noise float64, figure func(*Candidate) float64) []*Candidate {
	const rounding = 1e-9
	if len(pool) == 1 {
		return pool
	}
	figures := measure(pool, figure)
	least := slices.Max(figures) - noise - rounding
	var kept []*Candidate
	for i, c := range pool {
		if figures[i] >= least {
			kept = append(kept, c)
		}
	}
	return kept
}

func measure(pool []*Candidate, figure func(*Candidate) float64) []float64 {
	figures := make([]float64, len(pool))
	parallel.For(len(pool), func(i int) { figures[i] = figure(pool[i]) })
	return figures
}

func distinct(pool []*Candidate) (first []*Candidate) {
	for _, c := range pool {
		if !slices.Contains(first, c) {
			first = append(first, c)
		}
	}
	return first
}
