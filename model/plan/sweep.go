package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	maxSweepRequests = 500_000_000 // over all points
	maxPointRequests = 20_000_000

	costRule = "fewest GPUs, then least host cache, slowest prefill, smallest KV pool, highest load, fewest rejections and lowest TTFT"
)

// SweepOptions adjust [RunSweep]. The zero value is ready to use.
type SweepOptions struct {
	// Progress, if set, is called as each point ends, from several goroutines.
	Progress func(done, total int)
}

// RunSweep predicts every combination of the axes' values, on all cores. Each
// point has the same seed, so points differ by their settings and not by luck.
// It checks the whole grid before it runs any of it.
func RunSweep(ctx context.Context, s *scenarios.Scenario, d *model.Deployment, axes []Axis, opt SweepOptions) (*Sweep, error) {
	cells, err := grid(ctx, s, d, axes)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var done atomic.Int64
	each(len(cells), func(i int) bool {
		if err := cells[i].run(); err != nil {
			fail(fmt.Errorf("at %s: %w", cells[i].label(), err))
		}
		if opt.Progress != nil {
			opt.Progress(int(done.Add(1)), len(cells))
		}
		return ctx.Err() == nil
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	sweep := &Sweep{Axes: axes, Points: make([]Point, len(cells)), CostRule: costRule, Warnings: sweepWarnings(cells, axes)}
	var cheapest *cell
	for _, c := range cells {
		sweep.HasSLO = sweep.HasSLO || hasSLO(c.scenario)
		if c.MeetsSLO && (cheapest == nil || compareCost(c, cheapest) < 0) {
			cheapest = c
		}
	}
	for i, c := range cells {
		c.Cheapest = c == cheapest
		sweep.Points[i] = c.Point
	}
	return sweep, nil
}

// cell is a point and what it is run on.
type cell struct {
	Point
	scenarioSets, deploymentSets []string

	scenario   *scenarios.Scenario
	deployment *model.Deployment
	overflows  bool // its host tier does not fit in memory
}

func (c *cell) label() string {
	return strings.Join(slices.Concat(c.scenarioSets, c.deploymentSets), " ")
}

func grid(ctx context.Context, s *scenarios.Scenario, d *model.Deployment, axes []Axis) ([]*cell, error) {
	cells, err := emptyGrid(s, d, axes)
	if err != nil {
		return nil, err
	}
	// Points share their scenario where they can, as making one may read a trace.
	variants := map[string]*scenarios.Scenario{}
	var total float64
	for _, c := range cells {
		key := strings.Join(c.scenarioSets, "\x00")
		if variants[key] == nil {
			if variants[key], err = s.With(c.scenarioSets...); err != nil {
				return nil, err
			}
		}
		c.scenario = variants[key]
		size := c.scenario.Size()
		if size > maxPointRequests {
			return nil, fmt.Errorf("at %s the scenario has about %s requests, and a point takes at most %s: shorten its durations",
				c.label(), units.Count(size), units.Count(maxPointRequests))
		}
		total += float64(size)
	}
	if total > maxSweepRequests {
		return nil, fmt.Errorf("%s points come to about %s requests, and a sweep takes at most %s: use fewer points or a shorter scenario",
			units.Count(len(cells)), units.Count(int64(total)), units.Count(maxSweepRequests))
	}
	for _, c := range cells {
		if c.deployment, err = d.With(c.deploymentSets...); err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return cells, nil
}

// emptyGrid lays out the points' settings, with the last axis varying fastest.
func emptyGrid(s *scenarios.Scenario, d *model.Deployment, axes []Axis) ([]*cell, error) {
	if len(axes) == 0 {
		return nil, errors.New("nothing to vary: give KEY=A,B,C")
	}
	count := 1.0
	ofScenario := make([]bool, len(axes))
	for i, axis := range axes {
		ofScenario[i] = config.HasKey(s, axis.Key)
		switch {
		case !ofScenario[i] && !config.HasKey(d, axis.Key):
			return nil, config.UnknownKey(axis.Key, s, d)
		case len(axis.Values) == 0:
			return nil, fmt.Errorf("%s has no values", units.Quote(axis.Key))
		case slices.ContainsFunc(axes[:i], func(other Axis) bool { return strings.EqualFold(other.Key, axis.Key) }):
			return nil, fmt.Errorf("%s is varied twice: join its values in one list", units.Quote(axis.Key))
		}
		count *= float64(len(axis.Values))
	}
	if count > maxPoints {
		return nil, tooManyPoints(count)
	}
	cells := make([]*cell, int(count))
	for n := range cells {
		c := &cell{Point: Point{Set: map[string]any{}, Index: make([]int, len(axes))}}
		stride := len(cells)
		for i, axis := range axes {
			stride /= len(axis.Values)
			c.Index[i] = n / stride % len(axis.Values)
			value := axis.Values[c.Index[i]]
			c.Set[axis.Key] = value
			if number, err := strconv.ParseFloat(value, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
				c.Set[axis.Key] = number
			}
			if ofScenario[i] {
				c.scenarioSets = append(c.scenarioSets, axis.Key+"="+value)
			} else {
				c.deploymentSets = append(c.deploymentSets, axis.Key+"="+value)
			}
		}
		cells[n] = c
	}
	return cells, nil
}

func (c *cell) run() error {
	d := c.deployment
	result, err := model.Simulate(c.scenario, d, model.Trial{Seed: c.scenario.Seed})
	if err != nil {
		return err
	}
	c.Summary = result.Summary
	servers := replicas(d)
	if d.Mode == model.PD {
		servers += cmp.Or(d.Decode.Replicas, servers)
	}
	c.GPUs = servers * ranks(d)
	if d.HiCache.SizeGB > 0 || d.HiCache.Ratio > 0 || d.HiCache.Tokens > 0 {
		// Without a known model the tier has no size in GB, and only its tokens are compared.
		if tier, err := newHostTier(d); err == nil {
			c.HostGB = round(tier.currentGB()*float64(replicas(d)), 3)
			c.overflows = d.Host.MemoryGB > 0 && tier.currentGB() > tier.usableGB()+1e-6
		}
	}
	c.MeetsSLO = hasSLO(c.scenario) && !c.overflows && meets(c.scenario, c.Summary)
	return nil
}

func compareCost(a, b *cell) int {
	// A rate or a pool that is left out has no end, and so costs most.
	endless := func(v float64) float64 { return cmp.Or(v, math.Inf(1)) }
	x, y := a.deployment, b.deployment
	return cmp.Or(
		cmp.Compare(a.GPUs, b.GPUs),
		cmp.Compare(a.HostGB, b.HostGB),
		cmp.Compare(x.HiCache.Tokens, y.HiCache.Tokens),
		cmp.Compare(x.HiCache.Ratio, y.HiCache.Ratio),
		cmp.Compare(endless(x.Prefill.TokensPerS), endless(y.Prefill.TokensPerS)),
		cmp.Compare(endless(float64(x.KV.DeviceTokens)), endless(float64(y.KV.DeviceTokens))),
		cmp.Compare(cmp.Or(b.scenario.Load, 1), cmp.Or(a.scenario.Load, 1)),
		cmp.Compare(a.RejectedRate, b.RejectedRate),
		cmp.Compare(a.TTFT.P99, b.TTFT.P99),
	)
}

func sweepWarnings(cells []*cell, axes []Axis) warnings {
	w := warnings{}
	count := func(is func(c *cell) bool) (n int) {
		for _, c := range cells {
			if is(c) {
				n++
			}
		}
		return n
	}
	if count(func(c *cell) bool { return c.deployment.Prefill.TokensPerS == 0 }) > 0 {
		w.add("no_prefill_rate", "prefill.tokens_per_s is not set, so prompts cost nothing: set it, or measure it with spillway fit")
	}
	if n := count(func(c *cell) bool { return c.overflows }); n > 0 {
		w.add("hicache_does_not_fit", "at %s of %s points the host cache of all ranks does not fit the host's memory, so they are not marked as meeting the SLO",
			units.Count(n), units.Count(len(cells)))
	}
	varied := slices.ContainsFunc(axes, func(axis Axis) bool { return strings.EqualFold(axis.Key, string(queuedRequests)) })
	if varied && count(func(c *cell) bool { return c.deployment.Mode == model.PD && c.deployment.Scheduler() == model.SGLang }) > 0 {
		w.add("limit_ignored", "SGLang ignores max_queued_requests in PD mode: vary router.max_concurrent_requests")
	}
	if count(func(c *cell) bool { return c.deployment.Fit.Quality == "poor" }) > 0 {
		w.add("poor_fit", "the deployment comes from a poor fit, so these figures may be far off")
	}
	return w
}
