package fit

import (
	"context"

	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/solve"
)

// spare lists the costs that a fit can do without, the least likely first.
var spare = []cost.Term{
	cost.HeldSteps, cost.Tokenize, cost.Intake, cost.HostLoad, cost.Floor, cost.StepRoot,
	cost.Latency, cost.StepToken, cost.StepRequest, cost.Pass, cost.Attention,
}

// fixedTimes are paid one request or pass at a time, whatever its size.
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
