// Package findload finds the highest load at which a live server meets a scenario's SLO.
//
// Bisection learns one bit from each measurement. Here the server is fitted to all the steps so far, and the
// next step goes where that model puts the limit. Only measurements decide what has passed.
//
// findload.go is the search, and guess.go picks each load.
package findload

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// precision is the factor within which the limit is sought. A server's speed drifts by about as much.
	precision = 1.05
	// The model's word on the limit ends the search only if a load within nearMiss of it was seen to fail.
	nearMiss = 1.15
	// mostSteps bounds the load that is put on a server which no load satisfies, or none troubles.
	mostSteps = 12
)

// ErrNoSLO is the error for a scenario with nothing to meet.
var ErrNoSLO = errors.New("--find-load needs an slo to meet, such as --set slo.ttft_p95=2s")

// Measure sends a scenario as the step of that number, from 1.
type Measure func(ctx context.Context, s *scenarios.Scenario, step int) (*record.Run, error)

// Step is one measurement.
type Step struct {
	Load   float64 `json:"load"`
	Passed bool    `json:"passed"`
	// Finding is about the target that was nearest to its limit, or furthest beyond it.
	Finding  string         `json:"finding"`
	ChosenBy string         `json:"chosen_by"` // scenario, model or search
	Summary  record.Summary `json:"summary"`
	Run      *record.Run    `json:"-"`

	missed bool    // a step that has too few samples neither passes nor misses
	strain float64 // 1 at the limit
}

// wasAlone reports whether the step's requests seldom met each other.
func (s *Step) wasAlone() bool {
	const fewInFlight = 0.25 // on average, by Little's law
	return s.Run.Complete && s.Summary.Throughput.Offered*s.Summary.E2E.Mean < fewInFlight
}

// Result is what a search found.
type Result struct {
	// Load is the highest that met the SLO, and MissedAt the lowest that missed it. Each is 0 if there was none.
	Load     float64 `json:"load"`
	MissedAt float64 `json:"missed_at"`
	// Settled says that the limit is known to be close above Load.
	Settled bool   `json:"settled"`
	Steps   []Step `json:"steps"`
}

// Best is the step at Load, or the lightest if none passed. It is nil if there are no steps.
func (r *Result) Best() (best *Step) {
	for i := range r.Steps {
		step := &r.Steps[i]
		if step.Load == r.Load {
			return step
		}
		if best == nil || step.Load < best.Load {
			best = step
		}
	}
	return best
}

// search is a Result on its way.
type search struct {
	Result
	scenario *scenarios.Scenario
	// The limit lies between these loads, which are 0 and infinity until known. They go further than
	// Load and MissedAt where other loads send the same, as in a closed loop.
	low, high float64
}

// Search starts at the scenario's own load. With an error, the result holds the steps before it.
func Search(ctx context.Context, s *scenarios.Scenario, measure Measure) (Result, error) {
	if !slo.Any(s) {
		return Result{}, ErrNoSLO
	}
	f := &search{scenario: s, high: math.Inf(1)}
	for next := (guess{s.Load, "scenario"}); len(f.Steps) < mostSteps; {
		loaded, err := atLoad(ctx, s, next.load)
		if err != nil { // it is too large, or has nothing left after the warm-up
			return f.Result, ctx.Err()
		}
		if same := f.sameAs(next.load); same != nil {
			f.narrow(next.load, same.missed)
		} else if err := f.step(ctx, loaded, next, measure); err != nil {
			return f.Result, err
		}
		if f.low == 0 && f.Steps[len(f.Steps)-1].wasAlone() {
			break // a lighter load would only take longer to miss
		}
		var found bool
		if next, found = f.guess(ctx); found || next.load < leastLoad {
			f.Settled = found && f.Load > 0
			break
		}
	}
	return f.Result, ctx.Err()
}

// leastLoad ends a search that halves a closed loop of one client, which sends nothing new.
const leastLoad = 1e-4

func atLoad(ctx context.Context, s *scenarios.Scenario, load float64) (*scenarios.Scenario, error) {
	return s.WithContext(ctx, "load="+strconv.FormatFloat(load, 'f', -1, 64))
}

func (f *search) step(ctx context.Context, s *scenarios.Scenario, g guess, measure Measure) error {
	run, err := measure(ctx, s, len(f.Steps)+1)
	if err != nil {
		return err
	}
	step := Step{Load: g.load, ChosenBy: g.by, Run: run, Summary: run.Summary(slo.Targets(s))}
	verdict := slo.Judge(s, &step.Summary)
	step.Passed, step.missed = verdict.Passed() && run.Complete, verdict.Missed() || !run.Complete
	step.strain, step.Finding = strainOf(verdict)
	if !run.Complete {
		step.Finding = "stopped: " + run.Stopped
	}
	f.Steps = append(f.Steps, step)
	f.narrow(step.Load, step.missed)
	switch {
	case step.Passed:
		f.Load = step.Load
	case step.missed:
		f.MissedAt = step.Load
	default: // a higher load may have more samples, but nothing else that is lacking
		for _, finding := range verdict {
			if finding.Lack > slo.TooFewServed || finding.Lack != slo.NoLack && len(f.Steps) > 1 && !f.samplesVary() {
				return fmt.Errorf("at load %g the SLO cannot be judged: %s", step.Load, finding.Need())
			}
		}
	}
	return nil
}

// samplesVary reports whether the latest step sent another number of requests than the one before it.
func (f *search) samplesVary() bool {
	last := len(f.Steps) - 1
	return f.Steps[last].Summary.Requests != f.Steps[last-1].Summary.Requests
}

func (f *search) narrow(load float64, missed bool) {
	if missed {
		f.high = load
	} else {
		f.low = load
	}
}

// sameAs returns a step that sent just what this load would, since bursts and clients come in whole numbers.
func (f *search) sameAs(load float64) *Step {
	for i := range f.Steps {
		differs := func(st scenarios.Stream) bool {
			width := float64(st.Arrivals.Size + st.Arrivals.Concurrency)
			return width == 0 || max(math.Round(width*load), 1) != max(math.Round(width*f.Steps[i].Load), 1)
		}
		if !slices.ContainsFunc(f.scenario.Streams, differs) {
			return &f.Steps[i]
		}
	}
	return nil
}
