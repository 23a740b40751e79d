package plan

import (
	"context"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/flags"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// Explanation is what a report says of a point, beside its figures.
type Explanation struct {
	// Flags turn the given deployment into the point's.
	Flags Flags
	// Bottleneck is what held the server back most: prefill, kv, slots or decode.
	Bottleneck string
	// Present is the given deployment under the point's scenario. It is nil if that cannot be predicted.
	Present *record.Summary
}

// explainCells simulates the given deployment once for each scenario.
func explainCells(ctx context.Context, cells []*cell, given *deploy.Deployment) error {
	var distinct []*cell
	places := map[*scenarios.Scenario]int{}
	for _, c := range cells {
		if _, seen := places[c.scenario]; !seen {
			places[c.scenario], distinct = len(distinct), append(distinct, c)
		}
	}
	presents := make([]*record.Summary, len(distinct))
	evaluate.All(len(distinct), func(i int) bool {
		presents[i] = distinct[i].present(ctx, given)
		return ctx.Err() == nil
	})
	evaluate.All(len(cells), func(i int) bool {
		if c := cells[i]; c.RuledOut == "" {
			c.Explanation = &Explanation{Bottleneck: c.result.Bottleneck(), Present: presents[places[c.scenario]]}
			if tier, err := hosttier.New(c.deployment); err == nil {
				change := flags.Change{Scenario: c.scenario, Given: given, Advised: c.deployment, Tier: tier}
				c.Explanation.Flags = flags.Write(change.WithVariedTier()).Flags
			}
		}
		return ctx.Err() == nil
	})
	return context.Cause(ctx)
}

func (c *cell) present(ctx context.Context, given *deploy.Deployment) *record.Summary {
	if len(c.deploymentSets) == 0 {
		return &c.Summary
	}
	if given.Prefill.TokensPerS == 0 { // only the points have a speed
		return nil
	}
	evaluator := evaluate.New(ctx)
	score := evaluator.Judge(c.scenario, given, evaluate.Own)
	if evaluator.Err() != nil {
		return nil
	}
	return &score.Summary
}
