package hosttier

import (
	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/hitrate"
	"github.com/spillway-llm/spillway/model/internal/search"
	"github.com/spillway-llm/spillway/model/internal/sim"
)

const (
	// MinSaving is the least share of prefill that is worth a host tier.
	MinSaving = 0.05

	// A miss rate is steady over about drawBudget requests. A smaller scenario is drawn up to maxDraws times.
	drawBudget = 10_000
	maxDraws   = 4

	// A present tier of nearlyEnough times the size that we would choose is not worth a restart.
	nearlyEnough = 0.8

	// reach is how much deeper into a cache than one draw's prompts other draws, and their outputs, may go.
	reach = 2
)

// Reason says why a size was chosen, or why none was.
type Reason int

// The reasons for a size.
const (
	GainsEnough     Reason = iota // it is the smallest that gains hitrate.Enough of the best saving
	MeetsSLO                      // it is larger than that, and the smallest that meets the SLO
	DefaultTooLarge               // the server's own default does not fit in memory

	// The reasons for no new one.

	PrefixCacheOff
	LittleReuse  // even a cache without end would find too little
	PoolUnknown  // kv.device_tokens is missing
	LittleMemory // no useful tier fits
	LittleSaving // the server already has what the tier would
	CannotBeSet  // a tier would help, but no flag can ask for it
	NoGain       // it would save prefill, but serve no more requests in time
	Suffices     // the server's present tier gains nearly as much
	SizeUnknown  // the server has a tier whose size in tokens cannot be worked out
)

// Useless reports whether the traffic would gain too little from a tier.
func (r Reason) Useless() bool { return r == PrefixCacheOff || r == LittleReuse || r == LittleSaving }

// Choice is a size for the tier.
type Choice struct {
	Steps  int // 0 for none
	Reason Reason
	// Saving is the share of prefill that it saves. With none, it is what a tier could have saved.
	Saving float64

	// Top is the largest size that fits or could be of use, and Best its saving. Bounded says that memory sets it.
	Top     int
	Best    float64
	Bounded bool
	// Wanted is the size that was declined.
	Wanted int

	savings *savings
}

// Enlarge moves the choice up to a size that meets the SLO.
func (c *Choice) Enlarge(steps int) {
	c.Steps, c.Saving, c.Reason = steps, c.savings.at(steps), MeetsSLO
}

// Choose finds the smallest tier that gains nearly all the prefill saving that memory allows.
//
// It simulates each size, since running requests crowd the GPU and a router splits the traffic, which the curve does
// not see. All sizes run under the limits of d, which asks for no tier: an unbounded queue would thrash the GPU's
// cache, and credit the tier with what the limit alone achieves.
func (t Tier) Choose(w *evaluate.Workload, d *deploy.Deployment, curve hitrate.Curve) Choice {
	if c, settled := t.withoutSimulating(d, curve); settled {
		return c
	}
	ceiling, hasCeiling := t.Ceiling()
	c := Choice{Top: t.largestUseful(curve)}
	if hasCeiling && ceiling < c.Top {
		c.Top, c.Bounded = ceiling, true
	}
	if c.Top < t.SmallestUseful() {
		c.Reason = LittleMemory
		return c
	}
	c.savings = &savings{tier: t, workload: w, d: d, base: missRate(w, d), known: map[int]float64{}}
	c.Best = c.savings.at(c.Top)
	if c.Best < MinSaving {
		c.Reason, c.Saving = LittleSaving, c.Best
		return c
	}

	c.Steps = t.smallestEnough(c, curve)
	c.Saving = c.savings.at(c.Steps)
	switch {
	case t.Starts() && t.Asked() && float64(t.PresentTokens()) >= nearlyEnough*float64(t.Tokens(c.Steps)):
		c.Decline(Suffices)
	case t.Sizing == NoFlag:
		c.Decline(CannotBeSet)
	}
	return c
}

func (t Tier) withoutSimulating(d *deploy.Deployment, curve hitrate.Curve) (c Choice, settled bool) {
	switch ceiling, _ := t.Ceiling(); {
	case t.HasDefault() && ceiling > 0 && t.Tokens(ceiling) < t.DefaultTokens():
		return Choice{Steps: ceiling, Top: ceiling, Reason: DefaultTooLarge, Bounded: true}, true
	case d.KV.NoPrefixCache:
		return Choice{Reason: PrefixCacheOff}, true
	case curve.Max() < MinSaving:
		return Choice{Reason: LittleReuse, Saving: curve.Max()}, true
	case t.SizeUnknown():
		return Choice{Reason: SizeUnknown}, true
	default:
		return Choice{Reason: PoolUnknown}, d.KV.DeviceTokens == 0
	}
}

// Largest is the largest tier that could be of use and that fits, or 0. Where the host's memory is unknown, it is a few
// times the GPU's pool, which the usual machine has.
func (t Tier) Largest(curve hitrate.Curve) int {
	const usualPools = 4
	if _, settled := t.withoutSimulating(t.d, curve); settled || t.Sizing == NoFlag {
		return 0
	}
	most, known := t.Ceiling()
	if !known {
		most = t.StepsWithin(usualPools * t.d.KV.DeviceTokens)
	}
	if most = min(most, t.largestUseful(curve)); most < t.SmallestUseful() || t.Tokens(most) <= t.PresentTokens() {
		return 0
	}
	return most
}

// Decline withdraws the size, and remembers it as the one that was wanted.
func (c *Choice) Decline(why Reason) { c.Reason, c.Wanted, c.Steps = why, c.Steps, 0 }

// largestUseful is a size that never has to evict.
func (t Tier) largestUseful(curve hitrate.Curve) int {
	stored := curve.DistinctTokens
	if t.Rules.WholeCopies {
		stored = curve.AllTokens
	}
	return max(t.SmallestUseful(), t.stepsAbove(reach*int(stored)+t.d.KV.DeviceTokens))
}

// smallestEnough starts where the curve gains enough, which is usually within a few percent.
func (t Tier) smallestEnough(c Choice, curve hitrate.Curve) int {
	without, with := curve.At(t.d.KV.DeviceTokens), curve.At(t.Tokens(c.Top))
	guess := t.stepsAbove(curve.SizeFor(without + hitrate.Enough*(with-without)))
	sizes := search.Span{Low: t.SmallestUseful(), High: c.Top - 1, Guess: guess, Step: guess / 16}
	return sizes.Smallest(func(steps int) bool { return c.savings.at(steps) >= hitrate.Enough*c.Best })
}

// savings remembers the share of prefill that each size saves.
type savings struct {
	tier     Tier
	workload *evaluate.Workload
	d        *deploy.Deployment
	base     float64 // the miss rate of d
	known    map[int]float64
}

func (s *savings) at(steps int) float64 {
	saving, done := s.known[steps]
	if !done && s.base > 0 {
		saving = max(0, 1-missRate(s.workload, s.tier.With(s.d, steps))/s.base)
		s.known[steps] = saving
	}
	return saving
}

// missRate is the share of admitted prompt tokens that d has to compute.
func missRate(w *evaluate.Workload, d *deploy.Deployment) float64 {
	draws := make([]sim.Work, w.Draws(drawBudget, maxDraws))
	parallel.For(len(draws), func(draw int) { draws[draw] = w.Simulate(w.Scenario, d, draw).Work })
	var computed, cached int64
	for _, work := range draws {
		computed += work.PrefillTokens
		cached += work.CachedTokens
	}
	return float64(computed) / float64(max(computed+cached, 1))
}
