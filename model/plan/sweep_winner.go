package plan

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/internal/variant"
)

// mostConfirmed bounds the points that meet fresh draws.
const mostConfirmed = 200

// costRule is compareCost in words, but for its start.
const costRule = "fewest GPUs, then least host cache, slowest prefill, smallest KV pool, highest load, " +
	"fewest rejections and lowest TTFT"

// markCheapest marks the cheapest point that also meets the SLO on fresh draws, or else the cheapest that meets it.
func (sweep *Sweep) markCheapest(ctx context.Context, cells []*cell) error {
	passing := where(cells, func(c *cell) bool { return c.MeetsSLO })
	cost := variant.Costs(deploymentsOf(passing))
	if sweep.CostRule = costRule; len(passing) == 0 {
		return nil
	}
	if !slices.ContainsFunc(passing, func(c *cell) bool { return c.CostPerHour == nil }) {
		sweep.CostRule = "lowest cost, then " + costRule
	}
	slices.SortStableFunc(passing, func(a, b *cell) int {
		return cmp.Or(cmp.Compare(cost(a.deployment), cost(b.deployment)), compareCost(a, b))
	})
	evaluator := evaluate.New(ctx)
	for i, c := range passing[:min(len(passing), mostConfirmed)] {
		w := &evaluate.Workload{
			Evaluator: evaluator, Scenario: c.scenario, Targets: evaluate.TargetsOf(c.scenario),
			Size: float64(max(c.scenario.Size(), c.Final.Requests)),
		}
		if proof := w.Confirm(sim.FarFromEvidence(c.deployment, c.result), evaluate.Undisturbed); proof.Holds {
			c.Cheapest, sweep.Confirmed, sweep.Lucky = true, &proof.Confirmation, i
			return evaluator.Err()
		}
	}
	passing[0].Cheapest = true
	sweep.Warnings = append(sweep.Warnings, warn.Marginal.Newf(
		"none of the %s cheapest points that meet the SLO does so on nine fresh draws in ten, so the one that is "+
			"marked may be lucky: add points with more room", units.Count(min(len(passing), mostConfirmed))))
	return evaluator.Err()
}

func deploymentsOf(cells []*cell) []*deploy.Deployment {
	deployments := make([]*deploy.Deployment, len(cells))
	for i, c := range cells {
		deployments[i] = c.deployment
	}
	return deployments
}

func compareCost(a, b *cell) int {
	// A rate or a pool that is left out has no end, and so costs most.
	orEndless := func(v float64) float64 { return cmp.Or(v, math.Inf(1)) }
	x, y := a.deployment, b.deployment
	return cmp.Or(
		cmp.Compare(a.GPUs, b.GPUs),
		cmp.Compare(a.HostGB, b.HostGB),
		cmp.Compare(x.HiCache.Tokens, y.HiCache.Tokens),
		cmp.Compare(x.HiCache.Ratio, y.HiCache.Ratio),
		cmp.Compare(orEndless(x.Prefill.TokensPerS), orEndless(y.Prefill.TokensPerS)),
		cmp.Compare(orEndless(float64(x.KV.DeviceTokens)), orEndless(float64(y.KV.DeviceTokens))),
		cmp.Compare(evaluate.Load(b.scenario), evaluate.Load(a.scenario)),
		cmp.Compare(a.RejectedRate, b.RejectedRate),
		cmp.Compare(a.TTFT.P99, b.TTFT.P99),
	)
}
