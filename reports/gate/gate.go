// Package gate decides whether a run, measured or predicted, meets its SLO and
// is no worse than a baseline.
//
// Read gate.go for the result, then evidence.go, slo.go and baseline.go for the
// three kinds of check. Package reports writes a Result as text, JUnit or Markdown.
package gate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// DefaultTolerance is the command's tolerance. It lies between the drift of a
// quiet server and a slowdown worth stopping a release for.
const DefaultTolerance = 0.05

// ErrNoLimits is the error for a run with no SLO and no baseline, which nothing could fail.
var ErrNoLimits = errors.New("the run has no slo, so there is nothing to check: give one, as in --set slo.ttft_p99=30s, or give --baseline")

// Options says what a run is held to, beside the SLO that it carries.
type Options struct {
	// Sets are KEY=VALUE overrides of slo.… and streams.NAME.slo.….
	Sets     []string
	Baseline *record.Run
	// Tolerance is how much slower than the baseline's the server may be, as a
	// share. Zero allows for sampling noise alone.
	Tolerance float64
	// AllowDifferent compares runs of different workloads, with a warning.
	AllowDifferent bool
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

	Unit     string   `json:"unit,omitempty"` // s, share or tokens_per_s
	Value    *float64 `json:"value,omitempty"`
	Baseline *float64 `json:"baseline,omitempty"`
	// Limit is the worst Value that passes. Against a baseline it includes the noise.
	Limit *float64 `json:"limit,omitempty"`
	// Interval holds Value with 90% confidence. Only SLO checks have one.
	Interval *[2]float64 `json:"interval,omitempty"`
}

// Title names the check uniquely within its group.
func (c *Check) Title() string {
	if c.Stream == "" {
		return c.Name
	}
	return c.Name + " (" + c.Stream + ")"
}

// Format writes one of the check's figures for people, or "" for nil.
func (c *Check) Format(figure *float64) string {
	if figure == nil {
		return ""
	}
	return format(c.Unit, *figure)
}

// Failures returns the checks that did not pass.
func (r *Result) Failures() []Check {
	return slices.DeleteFunc(slices.Clone(r.Checks), func(c Check) bool { return c.Passed })
}

func (r *Result) warn(code, format string, args ...any) {
	r.Warnings = append(r.Warnings, record.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

// Evaluate judges run. The same input always gives the same result. An error
// means that the options are wrong; a run that cannot be judged fails instead.
func Evaluate(run *record.Run, o Options) (*Result, error) {
	if !(o.Tolerance >= 0 && o.Tolerance <= 1) {
		return nil, errors.New("the tolerance must be from 0% to 100%")
	}
	s, err := scenarioOf(run, o.Sets)
	if err != nil {
		return nil, err
	}
	if !hasLimits(s) && o.Baseline == nil {
		return nil, ErrNoLimits
	}
	r := &Result{Name: run.Name, Kind: run.Kind, Warnings: append([]record.Warning{}, run.Warnings...)}
	all := attemptsOf(run)
	r.checkEvidence("run", run, all)
	if len(all) > 0 {
		r.checkSLO(s, all)
	}
	if o.Baseline != nil {
		r.checkBaseline(s, run, all, o)
	}
	r.Passed = len(r.Failures()) == 0
	return r, nil
}

func scenarioOf(run *record.Run, sets []string) (*scenarios.Scenario, error) {
	for _, set := range sets {
		key, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(set)), "=")
		if path := strings.Split(key, "."); path[0] != "slo" && (path[0] != "streams" || !slices.Contains(path, "slo")) {
			return nil, fmt.Errorf("--set %s: a finished run cannot be changed, only its limits: use slo.KEY or streams.NAME.slo.KEY", units.Quote(set))
		}
	}
	data := run.Scenario
	if len(data) == 0 {
		data = []byte(`{"version": 1}`)
	}
	return scenarios.Parse("run.json", data, sets...)
}

func hasLimits(s *scenarios.Scenario) bool {
	return s.SLO != scenarios.SLO{} || slices.ContainsFunc(s.Streams, func(st scenarios.Stream) bool { return st.SLO != scenarios.SLO{} })
}
