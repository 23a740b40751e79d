package choose

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/internal/search"
	"github.com/spillway-llm/spillway/model/slo"
)

const (
	// rungRatio is the least step between two values of a limit. The noise in a bound is greater.
	rungRatio = 1.04

	// The strides by which a climb moves, as ratios.
	longStride   = 1.5
	middleStride = 1.2
	shortStride  = 1.07
)

// ladder is the values of one limit, on one deployment.
type ladder struct {
	*Search
	limit  lever.Limit
	base   *deploy.Deployment
	effort Effort
	values []float64 // rising, and round enough to print
	tried  map[int]*Candidate
	// natural is the value that wins among equals. A limit that holds the targets should leave all the room for a burst
	// that it can. Any other should be about what the server can serve in time, in case it is ever left alone.
	natural float64
}

func (s *Search) ladder(base *deploy.Deployment, l lever.Limit, e Effort) *ladder {
	values := []float64{l.Grain}
	for v := l.Grain; v <= l.Most; v *= rungRatio {
		value := math.Round(search.RoundValue(search.RoundIndex(v))/l.Grain) * l.Grain
		if value > values[len(values)-1] && value <= l.Most {
			values = append(values, value)
		}
	}
	return &ladder{
		Search: s, limit: l, base: base, effort: e, values: values, tried: map[int]*Candidate{},
		natural: cmp.Or(l.Guess/lever.LikelyWait, l.Most),
	}
}

// rung finds the first value that is at least v, or the last.
func (ld *ladder) rung(v float64) int {
	i, _ := slices.BinarySearch(ld.values, v-ld.limit.Grain/2)
	return min(i, len(ld.values)-1)
}

func (ld *ladder) at(rung int) *Candidate { return ld.Of(ld.limit.With(ld.base, ld.values[rung])) }

// try enters a rung in the running.
func (ld *ladder) try(rung int) *Candidate {
	ld.tried[rung] = ld.at(rung)
	return ld.tried[rung]
}

// moved is the rung whose value is so many times that of another. It differs from that one, unless the ladder ends.
func (ld *ladder) moved(rung int, ratio float64) int {
	to := ld.rung(ld.values[rung] * ratio)
	if ratio > 1 {
		return min(max(to, rung+1), len(ld.values)-1)
	}
	return max(min(to, rung-1), 0)
}

// best is the best rung that was tried.
func (ld *ladder) best() int {
	rungs := slices.Sorted(maps.Keys(ld.tried))
	distance := func(rung int) float64 { return math.Abs(ld.values[rung] - ld.natural) }
	slices.SortStableFunc(rungs, func(a, b int) int { return cmp.Compare(distance(a), distance(b)) })
	pool := make([]*Candidate, len(rungs))
	for i, rung := range rungs {
		pool[i] = ld.tried[rung]
	}
	return rungs[slices.Index(pool, ld.Best(ld.effort, pool...))]
}

// safest is the highest rung that keeps the targets in overload, sought from another. It is -1 if none does. It runs
// no draw of the scenario.
func (ld *ladder) safest(from int, stride float64) int {
	rungs := search.Span{High: len(ld.values) - 1, Guess: from, Step: ld.moved(from, stride) - from}
	return rungs.Largest(func(rung int) bool { return ld.at(rung).Keeps(ld.effort) })
}

// seek looks for a rung that meets the SLO on the scenario, of which there may be few. Too low a limit rejects too
// many, and too high a one lets them wait too long, so each miss says which way to go. A rung that does both shows
// that there is none.
func (ld *ladder) seek(from int) {
	var found bool
	rungs := search.Span{High: len(ld.values) - 1, Guess: from, Step: ld.moved(from, longStride) - from}
	rungs.Largest(func(rung int) bool {
		if found {
			return false
		}
		verdict := ld.try(rung).Own().Verdict
		rejects := slices.ContainsFunc(verdict, func(f slo.Finding) bool {
			return f.Missed && f.Key == evaluate.MaxRejected
		})
		delays := slices.ContainsFunc(verdict, func(f slo.Finding) bool {
			return f.Missed && (f.Unit == slo.Seconds || f.Key == "max_abandoned")
		})
		found = rejects == delays
		return rejects
	})
}

// refine moves to a better neighbour while there is one, at each stride in turn.
func (ld *ladder) refine(strides ...float64) *Candidate {
	at := ld.best()
	for _, stride := range strides {
		for visited := map[int]bool{}; !visited[at]; at = ld.best() {
			visited[at] = true
			ld.try(ld.moved(at, stride))
			ld.try(ld.moved(at, 1/stride))
		}
	}
	return ld.tried[at]
}

// Climb finds the best value of a limit on base, roughly.
func (s *Search) Climb(base *deploy.Deployment, l lever.Limit) *Candidate {
	ld := s.ladder(base, l, s.Rough)
	start := ld.rung(l.Guess)
	// Where base keeps the targets by itself, every value does.
	if !s.Of(base).Keeps(s.Rough) {
		if safe := ld.safest(start, longStride); safe >= 0 {
			start, ld.natural = safe, ld.values[safe]
		}
	}
	ld.seek(start)
	return ld.refine(longStride, middleStride)
}

// Safest is base with the highest value of a limit that keeps the targets in overload, or nil if none does.
func (s *Search) Safest(base *deploy.Deployment, l lever.Limit) *Candidate {
	ld := s.ladder(base, l, s.Rough)
	safe := ld.safest(ld.rung(l.Guess), middleStride)
	if safe < 0 {
		return nil
	}
	return ld.at(ld.moved(safe, 1/shortStride)) // one draw may be lucky
}

// nearlyKeeps reports whether c misses the targets in overload by so little that a lower limit may mend it.
func (s *Search) nearlyKeeps(c *Candidate) bool {
	const near = 1.25
	return c.Stress().Sheds() && c.Stress().Bound.Ratio <= near && !c.Keeps(s.Full)
}

// polish looks closely at the values near the one that c has. More draws usually lower the safest by a tenth.
func (s *Search) polish(c *Candidate, l lever.Limit) *Candidate {
	ld := s.ladder(c.Deployment, l, s.Full)
	now := ld.rung(l.Get(c.Deployment))
	ld.try(now)
	if holds := c.Keeps(s.Rough) && !s.Of(l.With(c.Deployment, 0)).Keeps(s.Rough); holds {
		ld.natural = l.Most
	}
	if s.nearlyKeeps(c) {
		if safe := ld.safest(now, shortStride); safe >= 0 {
			ld.try(safe)
		}
	}
	return s.Best(s.Full, ld.refine(shortStride), c)
}
