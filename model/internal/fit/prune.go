package fit

import (
	"cmp"
	"context"
	"slices"

	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/solve"
)

// spare lists the costs that a fit can do without, the least likely first.
var spare = []cost.Term{
	cost.HeldSteps, cost.Tokenize, cost.Intake, cost.HostLoad, cost.Floor, cost.StepRoot,
	cost.Latency, cost.StepToken, cost.StepRequest, cost.Pass, cost.Attention,
}

var fixedTimes = cost.Set{cost.Intake: true, cost.Floor: true, cost.Pass: true}

// prune drops each cost that the others can stand in for, so that no value is
// written down which the evidence does not ask for. This is backward elimination.
func (p *problem) prune(ctx context.Context, c *candidate) {
	for _, t := range spare {
		if !c.free[t] {
			continue
		}
		without := *c
		if c.Costs[t] > 0 {
			without = p.trade(ctx, *c, t, 0)
		}
		// For prompts of one size, a fixed time can take the place of the rate, at a rate that nothing reaches.
		hidesRate := fixedTimes[t] && c.free[cost.Token] && c.config().Costs.Token < 1/fastestRank
		if without.free[t] = false; hidesRate || !p.worth(aCost, c.Loss+solve.ExactLoss, without.Loss) {
			*c = without
		}
	}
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
