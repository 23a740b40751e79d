package plan

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/internal/variant"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

// Sweep is a grid of predictions. The last axis varies fastest in Points.
type Sweep struct {
	Axes   []Axis  `json:"axes"`
	Points []Point `json:"points"`
	// HasSLO is false when the scenario sets no target, so that no point is marked.
	HasSLO bool `json:"has_slo"`
	// CostRule says in words how the cheapest point was chosen.
	CostRule string `json:"cost_rule"`
	// Confirmed counts the fresh draws that it met. It is nil if none of the points held on those.
	Confirmed *Confirmation `json:"confirmed,omitempty"`
	// Lucky counts the points that are cheaper and meet the SLO, but not on fresh draws.
	Lucky    int              `json:"lucky"`
	Warnings []record.Warning `json:"warnings"`
}

// Confirmation counts the fresh draws that a fleet met, on a server as slow as its fit allows.
type Confirmation = evaluate.Confirmation

// Axis is one varied key, with its values as they are given to --set.
type Axis struct {
	Key    string   `json:"key"`
	Values []string `json:"values"`
}

// Point is one prediction of a sweep.
type Point struct {
	// Set maps each varied key to its value: a float64 for a plain number, else the string.
	Set map[string]any `json:"set"`
	// Index is the point's position on each axis.
	Index []int `json:"-"`
	record.Summary
	// MeetsSLO says that a gate would pass this run, that the model and its host cache fit in memory, and that its
	// costs are for its hardware.
	MeetsSLO bool `json:"meets_slo"`
	// Cheapest marks at most one point, among those that meet the SLO.
	Cheapest bool `json:"cheapest"`
	// GPUs and HostGB are what the point costs, over all replicas.
	GPUs   int     `json:"gpus"`
	HostGB float64 `json:"host_gb"`
	// CostPerHour is nil without a price.
	CostPerHour *float64 `json:"cost_per_hour"`
	// Missed names the SLO keys that it does not meet.
	Missed []Miss `json:"missed"`
	// RuledOut says why its GPUs cannot hold the model. Such a point is not simulated.
	RuledOut string `json:"ruled_out,omitempty"`
	// EstimatedHardware says that its costs were not measured on its GPU and TP.
	EstimatedHardware bool `json:"estimated_hardware,omitempty"`
	// Explanation is set if [SweepOptions.Explain] asks for it, and the point was simulated.
	Explanation *Explanation `json:"-"`
}

// SweepOptions adjust [RunSweep]. The zero value is ready to use.
type SweepOptions struct {
	// Progress, if set, is called as each point ends, from several goroutines.
	Progress func(done, total int)
	// Prices are for a GPU-hour, by the name of the GPU. Others have the deployment's price.
	Prices map[string]float64
	// Explain asks for each [Point.Explanation].
	Explain bool
}

// RunSweep predicts every combination of the axes' values, on all cores. Each point has the same seed, so points
// differ by their settings and not by luck. It checks the whole grid before it runs any of it.
func RunSweep(
	ctx context.Context, s *scenarios.Scenario, d *deploy.Deployment, axes []Axis, opt SweepOptions,
) (*Sweep, error) {
	maker := variant.Maker{Given: d, Prices: opt.Prices, KeepsFreeTransfer: true}
	cells, err := grid(ctx, s, maker, axes)
	if err != nil {
		return nil, err
	}
	if err := runCells(ctx, cells, opt); err != nil {
		return nil, err
	}
	if opt.Explain {
		if err := explainCells(ctx, cells, d); err != nil {
			return nil, err
		}
	}
	sweep := &Sweep{Axes: axes, Points: make([]Point, len(cells))}
	sweep.Warnings = append(sweepWarnings(cells), maker.Unpriced(deploymentsOf(cells))...)
	if err := sweep.markCheapest(ctx, cells); err != nil {
		return nil, err
	}
	for i, c := range cells {
		sweep.Points[i] = c.Point
		sweep.HasSLO = sweep.HasSLO || slo.Any(c.scenario)
	}
	return sweep, nil
}

func runCells(ctx context.Context, cells []*cell, opt SweepOptions) error {
	var done atomic.Int64
	errs := make([]error, len(cells))
	evaluate.All(len(cells), func(i int) bool {
		errs[i] = cells[i].run(ctx)
		if opt.Progress != nil {
			opt.Progress(int(done.Add(1)), len(cells))
		}
		return errs[i] == nil
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for i, err := range errs {
		if err != nil {
			return fmt.Errorf("at %s: %w", cells[i].label(), err)
		}
	}
	return nil
}

func (c *cell) run(ctx context.Context) error {
	d := c.deployment
	c.GPUs, c.CostPerHour, c.EstimatedHardware = d.GPUs(), variant.Money(d, d.CostPerHour()), d.Fit.EstimatedFrom != ""
	if c.Missed = []Miss{}; c.RuledOut != "" {
		return nil
	}
	evaluator := evaluate.New(ctx)
	score := evaluator.Judge(c.scenario, c.deployment, evaluate.Own)
	if err := evaluator.Err(); err != nil {
		return err
	}
	c.Summary, c.result = score.Summary, score.Result
	// A model that cannot be read leaves the tier with no size in GB, and only its tokens are compared.
	if tier, err := hosttier.New(c.deployment); err == nil {
		c.HostGB = round(tier.PresentGB()*float64(max(1, c.deployment.Replicas)), gbPlaces)
		c.overflows, c.refusal = tier.Overflows(), tier.Refusal()
	}
	if !slo.Any(c.scenario) {
		return nil
	}
	c.MeetsSLO = score.Verdict.Passed() && !c.overflows && c.unscaled == ""
	c.Missed = evaluate.Misses(score.Verdict)
	if unmeasured, lacking := evaluate.Unmeasured(score.Verdict); lacking && !score.Verdict.Missed() {
		c.need = evaluate.Need(unmeasured)
	}
	return nil
}

func where(cells []*cell, is func(*cell) bool) []*cell {
	return slices.DeleteFunc(slices.Clone(cells), func(c *cell) bool { return !is(c) })
}

func sweepWarnings(cells []*cell) []record.Warning {
	w := deploymentWarnings(cells)
	at := func(some []*cell) string {
		return fmt.Sprintf("at %s of %s points", units.Count(len(some)), units.Count(len(cells)))
	}
	if slices.ContainsFunc(cells, func(c *cell) bool { return c.deployment.Prefill.TokensPerS == 0 }) {
		w.add(warn.NoPrefillRate,
			"prefill.tokens_per_s is not set, so prompts cost nothing: set it, or measure it with spillway fit")
	}
	if slices.ContainsFunc(cells, func(c *cell) bool { return c.deployment.Fit.Quality == deploy.PoorFit }) {
		w.add(warn.PoorFit, "the deployment comes from a poor fit, so these figures may be far off")
	}
	if some := where(cells, func(c *cell) bool { return c.unscaled != "" }); len(some) > 0 {
		w.add(warn.CostsNotScaled, "%s the figures may be those of another server, so they are not marked as "+
			"meeting the SLO. At %s, %s", at(some), some[0].label(), some[0].unscaled)
	}
	if some := where(cells, func(c *cell) bool { return c.RuledOut != "" }); len(some) > 0 {
		w.add(warn.ModelDoesNotFit, "%s nothing was simulated, as %s", at(some), some[0].RuledOut)
	}
	if some := where(cells, func(c *cell) bool { return c.overflows }); len(some) > 0 {
		w.add(warn.HiCacheDoesNotFit, "%s the host cache of all ranks does not fit the host's memory, "+
			"so they are not marked as meeting the SLO", at(some))
	}
	if some := where(cells, func(c *cell) bool { return c.refusal != "" }); len(some) > 0 {
		w.add(warn.HiCacheSizeRefused, "%s the server does not start with that %s: %s",
			at(some), hosttier.SizeKey, some[0].refusal)
	}
	if some := where(cells, func(c *cell) bool { return c.need != "" }); len(some) > 0 {
		w.add(warn.TargetUnmeasured, "%s no target is missed, but one cannot be measured, "+
			"so they are not marked as meeting the SLO. At %s, %s", at(some), some[0].label(), some[0].need)
	}
	return w
}

// deploymentWarnings passes on what the points' deployments warn of. A message may hold a value that is varied, so
// each kind is cut short.
func deploymentWarnings(cells []*cell) warnings {
	const mostOfAKind = 5
	w := warnings{}
	given := map[string]int{}
	for _, c := range cells {
		for _, warning := range append(c.deployment.Warnings(), c.assumed...) {
			if given[warning.Code] < mostOfAKind && !slices.Contains(w, warning) {
				given[warning.Code]++
				w = append(w, warning)
			}
		}
	}
	return w
}
