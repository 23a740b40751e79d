package choose

import (
	"math"
	"slices"
	"sync"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/lever"
)

const (
	// A candidate meets as many draws as these budgets of requests pay for, which keeps a plan to a few seconds.
	roughBudget = 4000
	fullBudget  = 30_000

	mostRoughDraws = 4
	mostFullDraws  = 20
	// A bound on fewer draws of the overload would be too wide to use.
	fewestOverloads = 5
	mostOverloads   = 10

	// At a goodput of nearlyAll, a lever that gains little may be all that the SLO lacks.
	nearlyAll = 0.95

	// rounds over all the shapes. A second finds those that pay only beside another.
	rounds = 2
)

// Search compares settings for one workload on one deployment.
type Search struct {
	*lever.Panel
	Overload *evaluate.Overload
	// Rough is enough to drop what is hopeless, and Full to choose among the rest.
	Rough, Full Effort
	// Now has the present settings.
	Now *Candidate

	// trail holds each candidate that was the best for a time, in the last Explore.
	trail []*Candidate

	mu    sync.Mutex
	known map[string]*Candidate
}

// OverloadOf builds the overload for d, whatever its limits are.
func OverloadOf(w *evaluate.Workload, d *deploy.Deployment) *evaluate.Overload {
	return w.Overload(Capped(w, d))
}

// Capped is d behind a cap that only just keeps it full, in place of its own limits.
func Capped(w *evaluate.Workload, d *deploy.Deployment) *deploy.Deployment {
	capped := lever.Sealed(d)
	capped.Tenants = nil
	capped.Router.MaxConcurrentRequests = int(math.Ceil(w.Measure(d).Held))
	return capped
}

// New starts a search. Replications is the number of draws at full effort; 0 chooses by their size.
func New(panel *lever.Panel, overload *evaluate.Overload, replications int) *Search {
	s := &Search{Panel: panel, Overload: overload, known: map[string]*Candidate{}}
	s.Full = Effort{replications, replications}
	if replications == 0 {
		s.Full.Scenario = max(2, panel.Draws(fullBudget, mostFullDraws))
		affordable := fullBudget / max(1, overload.Reference.Summary.Requests)
		s.Full.Overload = min(max(affordable, fewestOverloads), mostOverloads)
	}
	s.Rough = Effort{min(panel.Draws(roughBudget, mostRoughDraws), s.Full.Scenario), 1}
	s.Now = s.Of(panel.Present)
	// Luck plays no part in a trace, or in a burst of equal prompts, on a server whose speed is certain.
	if panel.IsCertain(panel.Present) {
		s.Rough.Scenario, s.Full.Scenario = 1, 1
	}
	return s
}

// Explore moves every lever, starting from a deployment, and returns the best that it found at rough effort and the
// runners-up.
func (s *Search) Explore(from *deploy.Deployment, shapes []lever.Shape) []*Candidate {
	s.trail = nil // an earlier one may have another cache
	finalists := s.tuneLimits(s.Of(from))
	for range rounds {
		before := finalists[0]
		for _, shape := range shapes {
			s.trail = append(s.trail, finalists[0])
			finalists = s.move(finalists, shape)
		}
		if finalists[0] == before {
			break
		}
		finalists = s.tuneLimits(finalists[0])
	}
	return finalists
}

// move tries one lever on the best of the finalists, and returns the new finalists.
func (s *Search) move(finalists []*Candidate, shape lever.Shape) []*Candidate {
	c := finalists[0]
	options := s.options(s.Rough, c, shape)
	if len(options) == 0 {
		return finalists
	}
	if s.mayMend(c, options) || shape.Retunes && !s.flawless(s.Rough, c) {
		options = s.tuneLimits(s.Best(s.Rough, options...))[:1]
	}
	switch best := s.Best(s.Rough, append([]*Candidate{c}, options...)...); {
	case best == c:
		return finalists
	case shape.Retunes:
		return s.tuneLimits(best)
	default:
		return []*Candidate{best}
	}
}

// mayMend reports whether c misses the SLO narrowly, and an option does no worse. That one may meet the SLO once the
// limits suit it.
func (s *Search) mayMend(c *Candidate, options []*Candidate) bool {
	goodput := c.Goodput(s.Rough)
	return !s.Meets(c) && goodput >= nearlyAll && s.Best(s.Rough, options...).Goodput(s.Rough) >= goodput
}

func (s *Search) flawless(e Effort, c *Candidate) bool { return s.Meets(c) && c.Keeps(e) }

// saturated is c in overload, or the reference if c does not shed, and so has no steady state.
func (s *Search) saturated(c *Candidate) *evaluate.Stress {
	if stress := c.Stress(); stress.Sheds() {
		return stress
	}
	return &s.Overload.Reference
}

// LimitsOf lists the ways in which c can bound admission.
func (s *Search) LimitsOf(c *Candidate) []lever.Limit {
	return s.Limits(c.Deployment, &s.Overload.Reference)
}

// tuneLimits tries each limit alone, and then each beside the best of those. It returns the best first.
func (s *Search) tuneLimits(c *Candidate) []*Candidate {
	open := s.Lift(c.Deployment)
	limits := s.LimitsOf(c)
	pool := append([]*Candidate{s.Of(open)}, append(s.climbEach(open, limits), c)...)

	single := s.Best(s.Rough, pool...)
	if !lever.IsOpen(single.Deployment) {
		unused := slices.DeleteFunc(limits, func(l lever.Limit) bool {
			return l.Get(single.Deployment) > 0 || !l.Joins(single.Deployment)
		})
		pool = append(pool, s.climbEach(single.Deployment, unused)...)
	}
	return distinct(append([]*Candidate{s.Best(s.Rough, pool...)}, pool...))
}

func (s *Search) climbEach(base *deploy.Deployment, limits []lever.Limit) []*Candidate {
	best := make([]*Candidate, len(limits))
	parallel.For(len(limits), func(i int) { best[i] = s.Climb(base, limits[i]) })
	return best
}

// options lists c with the other settings of one lever.
func (s *Search) options(e Effort, c *Candidate, shape lever.Shape) (pool []*Candidate) {
	if shape.LastResort && s.flawless(e, c) {
		return nil
	}
	for _, option := range shape.Options(c.Deployment, s.saturated(c)) {
		pool = append(pool, s.Of(option))
		if shape.Retunes {
			pool = append(pool, s.withOtherLimits(option)...)
		}
	}
	return pool
}

// withOtherLimits is d with no limit, and with a short queue. One that is too short costs a little goodput, where one
// that is too long would cost all of it and hide what d can do.
func (s *Search) withOtherLimits(d *deploy.Deployment) []*Candidate {
	const short = 4 // times less than the guess
	open := s.Lift(d)
	others := []*Candidate{s.Of(open)}
	limits := s.Limits(open, &s.Overload.Reference)
	if len(limits) > 0 && lever.SlotsOf(d) != lever.SlotsOf(s.Present) {
		ld := s.ladder(open, limits[0], s.Rough)
		others = append(others, ld.at(ld.rung(limits[0].Guess/short)))
	}
	return others
}

// Confirm chooses among finalists at full effort, which also undoes the luck that made one of many look best. It
// then polishes the winner's numbers, and takes back each change that buys nothing.
func (s *Search) Confirm(finalists []*Candidate, shapes []lever.Shape) *Candidate {
	best := s.polishAll(finalists[0])
	// A rough winner that cannot be made safe may lose to a runner-up that can, or need a lever that seemed idle.
	if s.disappoints(best) {
		if rival := s.Best(s.Full, slices.Concat([]*Candidate{best}, finalists[1:])...); rival != best {
			best = s.Best(s.Full, best, s.polishAll(rival))
		}
	}
	for _, shape := range shapes {
		if s.flawless(s.Rough, best) && !best.Keeps(s.Full) {
			best = s.Best(s.Full, append([]*Candidate{best}, s.options(s.Full, best, shape)...)...)
		}
	}
	return s.Prune(best)
}

// disappoints reports whether more draws show a fault in c that a runner-up may lack.
func (s *Search) disappoints(c *Candidate) bool {
	harms := c.Goodput(s.Full) < s.Now.Goodput(s.Full)-mostHarm
	return harms || s.Meets(c) && (c.reliability(s.Full) < 1-reliabilityNoise || !c.Keeps(s.Full))
}

func (s *Search) polishAll(c *Candidate) *Candidate {
	if slots := s.SlotLimit(c.Deployment); slices.Contains(c.Changes, slots.Key) {
		c = s.polish(c, slots)
	}
	for _, l := range s.LimitsOf(c) {
		if l.Get(c.Deployment) > 0 {
			c = s.polish(c, l)
		}
	}
	return c
}

// Prune takes back, one at a time, the changes without which c is as good. The present settings are among its rivals.
func (s *Search) Prune(c *Candidate) *Candidate {
	// All stay in the running, so that many small losses cannot add up to a large one.
	pool := []*Candidate{c, s.Now}
	// Changes that lean on each other cannot go one at a time, though an earlier best did without them all.
	for _, earlier := range s.trail {
		if len(earlier.Changes) < len(c.Changes)-1 {
			pool = append(pool, earlier)
		}
	}
	for {
		for _, key := range c.Changes {
			without := s.Of(s.Undo(c.Deployment, key))
			// A change that only holds the targets may be spared by lowering another limit.
			if s.Meets(without) && s.nearlyKeeps(without) && c.Keeps(s.Full) {
				without = s.polishAll(without)
			}
			pool = append(pool, without)
		}
		best := s.Best(s.Full, pool...)
		if len(best.Changes) >= len(c.Changes) {
			return best
		}
		c = best
	}
}
