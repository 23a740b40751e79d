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

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/internal/variant"
	"github.com/spillway-llm/spillway/model/plan/internal/values"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// These keep a sweep within minutes, and each point within memory.
const (
	maxSweepRequests = 500_000_000
	maxPointRequests = 20_000_000
)

// ParseAxis reads KEY=VALUES, with the values as for [ParseValues].
func ParseAxis(text string) (Axis, error) {
	key, list, found := strings.Cut(text, "=")
	key = strings.TrimSpace(key)
	if !found || key == "" {
		return Axis{}, fmt.Errorf("%s: write KEY=A,B,C or KEY=FROM..TO:STEP", units.Quote(text))
	}
	all, err := ParseValues(list)
	if err != nil {
		return Axis{}, fmt.Errorf("%s: %w", units.Quote(text), err)
	}
	return Axis{Key: key, Values: all}, nil
}

// ParseValues expands a list of values and ranges, and drops repeats:
//
//	4,8,16          a list
//	1..32           every whole number
//	10s..60s:10s    in steps; 10s:60s:10s means the same
//	1k..64k:x2      each twice the last
func ParseValues(list string) ([]string, error) { return values.Parse(list) }

// cell is a point, what it is run on, and what may be wrong with it.
type cell struct {
	Point
	scenarioSets, deploymentSets []string

	scenario   *scenarios.Scenario
	deployment *deploy.Deployment
	assumed    []record.Warning
	result     *sim.Result

	overflows bool   // its host tier does not fit in memory
	unscaled  string // why its costs may not be for its GPUs
	refusal   string // why the server does not take the size of that tier
	need      string // why its run, which misses nothing, does not pass
}

func (c *cell) label() string {
	return strings.Join(slices.Concat(c.scenarioSets, c.deploymentSets), " ")
}

// grid makes each point's scenario and deployment, with the last axis varying fastest.
func grid(ctx context.Context, s *scenarios.Scenario, maker variant.Maker, axes []Axis) ([]*cell, error) {
	count, err := countPoints(s, maker.Given, axes)
	if err = cmp.Or(err, maker.Check()); err != nil {
		return nil, err
	}
	cells := layOut(s, axes, count)
	if err := makeScenarios(ctx, s, cells); err != nil {
		return nil, err
	}
	for _, c := range cells {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		v, err := maker.Make(c.deploymentSets...)
		if errors.Is(err, deploy.ErrDoesNotFit) {
			c.RuledOut = err.Error()
		} else if err != nil {
			return nil, err
		}
		c.deployment, c.assumed = v.Deployment, v.Assumed
		if c.unscaled = maker.Unscaled(v.Deployment); c.RuledOut == "" && v.MayNotFit(maker.Given) {
			c.unscaled = variant.UnknownWeights
		}
	}
	return cells, nil
}

// countPoints also checks the axes.
func countPoints(s *scenarios.Scenario, d *deploy.Deployment, axes []Axis) (int, error) {
	if len(axes) == 0 {
		return 0, errors.New("nothing to vary: give KEY=A,B,C")
	}
	count := 1.0 // an int could overflow
	for i, axis := range axes {
		sameKey := func(other Axis) bool { return strings.EqualFold(other.Key, axis.Key) }
		switch {
		case !config.HasKey(s, axis.Key) && !config.HasKey(d, axis.Key):
			return 0, config.UnknownKey(axis.Key, s, d)
		case len(axis.Values) == 0:
			return 0, fmt.Errorf("%s has no values", units.Quote(axis.Key))
		case slices.ContainsFunc(axes[:i], sameKey):
			return 0, fmt.Errorf("%s is varied twice: join its values in one list", units.Quote(axis.Key))
		}
		count *= float64(len(axis.Values))
	}
	if count > values.Max {
		return 0, values.TooMany(count)
	}
	return int(count), nil
}

// layOut gives each of count points its value on every axis.
func layOut(s *scenarios.Scenario, axes []Axis, count int) []*cell {
	cells := make([]*cell, count)
	for n := range cells {
		cells[n] = &cell{Point: Point{Set: map[string]any{}}}
	}
	stride := count // the points between two changes on an axis
	for _, axis := range axes {
		stride /= len(axis.Values)
		ofScenario := config.HasKey(s, axis.Key)
		for n, c := range cells {
			index := n / stride % len(axis.Values)
			value := axis.Values[index]
			c.Index = append(c.Index, index)
			c.Set[axis.Key] = numberOrText(value)
			if ofScenario {
				c.scenarioSets = append(c.scenarioSets, axis.Key+"="+value)
			} else {
				c.deploymentSets = append(c.deploymentSets, axis.Key+"="+value)
			}
		}
	}
	return cells
}

// numberOrText is a float64 where JSON can write the value as a number.
func numberOrText(value string) any {
	number, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return value
	}
	return number
}

// makeScenarios lets points share their scenario where they can, as making one may read a trace.
func makeScenarios(ctx context.Context, s *scenarios.Scenario, cells []*cell) error {
	made := map[string]*scenarios.Scenario{}
	var total int64
	for _, c := range cells {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		key := strings.Join(c.scenarioSets, "\x00")
		if made[key] == nil {
			variant, err := s.WithContext(ctx, c.scenarioSets...)
			if err != nil {
				return err
			}
			made[key] = variant
		}
		c.scenario = made[key]
		size := c.scenario.Size()
		if size > maxPointRequests {
			return fmt.Errorf("at %s the scenario has about %s requests, and a point takes at most %s: "+
				"shorten its durations", c.label(), units.Count(size), units.Count(maxPointRequests))
		}
		total += int64(size)
	}
	if total > maxSweepRequests {
		return fmt.Errorf("%s points come to about %s requests, and a sweep takes at most %s: "+
			"use fewer points or a shorter scenario",
			units.Count(len(cells)), units.Count(total), units.Count(maxSweepRequests))
	}
	return nil
}
