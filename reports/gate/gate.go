package gate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/text"
	"github.com/spillway-llm/spillway/scenarios"
)

// DefaultTolerance is the command's tolerance. It lies between the drift of a
// quiet server and a slowdown worth stopping a release for.
const DefaultTolerance = 0.05

// ErrNoLimits is the error for a run with no SLO and no baseline, which nothing could fail.
var ErrNoLimits = errors.New("the run has no slo, so there is nothing to check: " +
	"give one, as in --set slo.ttft_p99=30s, or give --baseline")

// Options says what a run is held to, beside the SLO that it carries.
type Options struct {
	// Sets are KEY=VALUE overrides of slo.… and streams.NAME.slo.….
	Sets     []string
	Baseline *record.Run
	// Baselines are pooled, with Baseline if there is one. They count in order of their Start, and else as given.
	Baselines []*record.Run
	// Tolerance is how much slower than the baseline's the server may be, as a
	// share. Zero allows for sampling noise alone.
	Tolerance float64
	// AllowDifferent compares runs of different workloads, with a warning.
	AllowDifferent bool
}

func (o Options) baselines() []*record.Run {
	if o.Baseline == nil {
		return o.Baselines
	}
	return append([]*record.Run{o.Baseline}, o.Baselines...)
}

// Result is a gate's verdict.
type Result struct {
	Passed   bool             `json:"passed"`
	Name     string           `json:"name"` // of the run
	Kind     record.Kind      `json:"kind"`
	Checks   []Check          `json:"checks"`
	Warnings []record.Warning `json:"warnings"`
}

// Group says what a check holds the run to.
type Group string

// The groups, in the order in which they are checked.
const (
	Evidence Group = "evidence" // the run can be judged at all
	SLO      Group = "slo"
	Baseline Group = "baseline"
)

// Check is one condition. Times are in seconds and shares run from 0 to 1. A
// figure that does not apply, or could not be had, is nil.
type Check struct {
	Group  Group  `json:"group"`
	Name   string `json:"name"`
	Stream string `json:"stream,omitempty"` // empty for the whole run
	Passed bool   `json:"passed"`
	// Message gives the finding in a sentence, and what is needed if data is lacking.
	Message string `json:"message"`

	Unit     string   `json:"unit,omitempty"` // s, share, tokens or tokens_per_s
	Value    *float64 `json:"value,omitempty"`
	Baseline *float64 `json:"baseline,omitempty"`
	// Limit is the worst Value that passes. Against a baseline it includes the noise.
	Limit *float64 `json:"limit,omitempty"`
	// Interval holds Value with 90% confidence. Only SLO checks have one.
	Interval *[2]float64 `json:"interval,omitempty"`
}

// Values of Check.Unit.
const (
	unitSeconds = string(slo.Seconds)
	unitShare   = string(slo.Share)
	unitTokens  = "tokens"
	unitRate    = "tokens_per_s"
)

// Title names the check uniquely within its group.
func (c *Check) Title() string {
	if c.Stream == "" {
		return c.Name
	}
	return c.Name + " (" + c.Stream + ")"
}

// Missed tells a check whose figure is on the wrong side of its limit from one that failed for want of data.
func (c *Check) Missed() bool {
	if c.Passed || c.Value == nil || c.Limit == nil {
		return false
	}
	// A target with too few samples fails although its value may be within the limit.
	f := figureNamed(c.Name)
	return c.Group != SLO || f.Target == nil || !f.Meets(*c.Value, *c.Limit)
}

// Format writes one of the check's figures for people, or "" for nil.
func (c *Check) Format(figure *float64) string {
	const longest = 1e9 // seconds; a time.Duration holds little more
	switch {
	case figure == nil:
		return ""
	case c.Unit == unitSeconds:
		return units.Duration(time.Duration(math.Round(min(*figure, longest) * float64(time.Second))))
	case c.Unit == unitShare:
		return units.Share(*figure)
	case c.Unit == unitTokens:
		return text.Figure(*figure) + " tokens"
	}
	return units.Count(int64(math.Round(*figure))) + " tok/s"
}

// relation says how a value stands to its limit.
func relation(passed, floor bool) string {
	switch {
	case passed:
		return "within"
	case floor:
		return "below"
	}
	return "above"
}

// Failures returns the checks that did not pass.
func (r *Result) Failures() []Check {
	return slices.DeleteFunc(slices.Clone(r.Checks), func(c Check) bool { return c.Passed })
}

func (r *Result) add(c Check) { r.Checks = append(r.Checks, c) }

// warn keeps one of a warning that each of several baselines gives.
func (r *Result) warn(w record.Warning) {
	if !slices.Contains(r.Warnings, w) {
		r.Warnings = append(r.Warnings, w)
	}
}

// Evaluate judges run. The same input always gives the same result. An error
// means that the options are wrong; a run that cannot be judged fails instead.
func Evaluate(run *record.Run, o Options) (*Result, error) {
	return EvaluateContext(context.Background(), run, o)
}

// EvaluateContext is [Evaluate], but gives up with the error of ctx once that is done.
func EvaluateContext(ctx context.Context, run *record.Run, o Options) (*Result, error) {
	if isShare := o.Tolerance >= 0 && o.Tolerance <= 1; !isShare {
		return nil, errors.New("the tolerance must be from 0% to 100%")
	}
	s, err := scenarioOf(run, o.Sets)
	if err != nil {
		return nil, err
	}
	if !slo.Any(s) && len(o.baselines()) == 0 {
		return nil, ErrNoLimits
	}
	r := &Result{Name: run.Name, Kind: run.Kind, Warnings: append([]record.Warning{}, run.Warnings...)}
	judged, err := newSubject(ctx, "run", run)
	if err != nil {
		return nil, err
	}
	r.checkEvidence(judged)
	if err := r.checkSLO(ctx, s, judged); err != nil {
		return nil, err
	}
	if err := r.checkBaselines(ctx, s, judged, o); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r.Passed = len(r.Failures()) == 0
	return r, nil
}

// scenarioOf reads the scenario that a run carries, with its limits as sets change them.
func scenarioOf(run *record.Run, sets []string) (*scenarios.Scenario, error) {
	for _, set := range sets {
		if !setsLimit(set) {
			return nil, fmt.Errorf("--set %s: a finished run cannot be changed, only its limits: "+
				"use slo.KEY or streams.NAME.slo.KEY", units.Quote(set))
		}
	}
	data := run.Scenario
	if len(data) == 0 {
		data = []byte(`{"version": 1}`)
	}
	return scenarios.Parse("run.json", data, sets...)
}

func setsLimit(set string) bool {
	key, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(set)), "=")
	path := strings.Split(key, ".")
	return path[0] == "slo" || path[0] == "streams" && slices.Contains(path, "slo")
}
