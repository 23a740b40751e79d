package fit

import (
	"cmp"
	"context"
	"slices"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/cost"
)

// floor tries a least time for a pass in place of its overhead. A floor below every pass
// has no slope, so it starts from the time of a tiny pass, a short one and a typical one.
func (s *search) floor() choice {
	if !s.best.free[cost.Token] || s.shape.Hidden[cost.Floor] || s.shape.OneSize() && !s.shape.Overlapping {
		return choice{}
	}
	const tinyShare, shortShare = 0.04, 0.25
	set := func(c *candidate, share float64) {
		switch floored := c.free[cost.Floor]; {
		case share == 0 && floored:
			c.free[cost.Pass] = shownTerms(s.shape)[cost.Pass] && s.open(cost.Pass.Key())
			c.free[cost.Floor], c.Costs[cost.Floor], c.Costs[cost.Pass] = false, 0, c.Costs[cost.Floor]/2
		case share > 0 && !floored:
			costs, tokens := c.config().Costs, share*min(s.shape.MeanNew, float64(c.d.ChunkTokens()))
			s.spreadOverhead(c)
			c.free[cost.Pass], c.free[cost.Floor] = false, true
			c.Costs[cost.Floor] = costs.Time(engine.Work{NewTokens: tokens})
		}
	}
	return choice{cost.Floor.Key(), secondRounds, over(set, 0, tinyShare, shortShare, 1), aCost}
}

// preferFloor replaces the overhead of a pass by a floor, unless the overhead is clearly there.
//
// Both give a short pass its time. But overhead is also paid by each full chunk, and the rate rises
// to make up for it, so that it is no longer one that the server ever runs at.
// A floor that loses, but not by far, is returned as a rival.
func (s *search) preferFloor(ctx context.Context) []rival {
	key := s.floor()
	if s.best.Costs[cost.Pass] == 0 || len(s.Runs) == 0 || len(key.settings) == 0 || !s.open(key.name) {
		return nil
	}
	floored := *s
	floored.best = slices.MinFunc(s.try(ctx, key)[1:], func(a, b candidate) int { return cmp.Compare(a.Loss, b.Loss) })
	const far = 2 // times the loss
	nearEnough := func() bool { return floored.best.Loss < min(far*s.best.Loss, s.best.Loss+slightLoss) }
	if !nearEnough() && floored.best.Loss < far*far*s.best.Loss {
		// The runs were weighed by how overhead explains them, and it may have stood in for the front end.
		floored.problem = newProblem(s.Set, s.shape)
		floored.best.Costs[cost.Latency] = s.best.Costs[cost.Latency] + s.best.Costs[cost.Pass]
		floored.improve(ctx, &floored.best, secondRounds)
		floored.choose(ctx, floored.intake())
		floored.choose(ctx, floored.tokenizing())
		floored.reweigh(ctx, &floored.best)
		floored.improve(ctx, &floored.best, secondRounds)
	}
	switch {
	case nearEnough():
		s.best = floored.best
	case floored.best.Loss < far*s.best.Loss && s.best.Costs[cost.Token] < floored.best.Costs[cost.Token]:
		return []rival{{cost.Of(floored.best.config().Costs)}}
	}
	return nil
}
