// Package evaluate tries deployments on a scenario. Every candidate meets the same random draws, so two candidates
// differ by their settings and not by luck, and package slo judges each.
//
// Read evaluator.go first. A Workload, in workload.go, adds what searches need to know of a scenario, and target.go
// its bounds on latency. overload.go builds from it the load that a limit exists for, starting from the sums of
// size.go, and stress.go runs that load. margin.go confirms a winner on fresh draws, and words.go says what was missed.
package evaluate

import (
	"context"
	"sync/atomic"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

// Own is the scenario's own draw on the fitted server: the one that predict shows and run sends. Draws above it
// have other seeds, and also take the server's speed from the fit's uncertainty.
const Own = 0

// seedStride is large and odd, which keeps the other draws apart from the seeds that a user would try next.
const seedStride = 0x9e3779b97f4a7c15

// Evaluator runs simulations, from any number of goroutines. After the first error, or once its context ends, every
// result is empty and comes at once. A search therefore need not look for errors: its caller asks Err at the end.
type Evaluator struct {
	ctx context.Context
	err atomic.Pointer[error]
}

// New returns an evaluator that works until ctx ends.
func New(ctx context.Context) *Evaluator { return &Evaluator{ctx: ctx} }

// Context is for other long work of the same search.
func (e *Evaluator) Context() context.Context { return e.ctx }

// Fail stops the evaluator. Only the first error is kept.
func (e *Evaluator) Fail(err error) { e.err.CompareAndSwap(nil, &err) }

// Err says why the results cannot be used, or is nil.
func (e *Evaluator) Err() error {
	if e.ctx.Err() != nil {
		return context.Cause(e.ctx)
	}
	if err := e.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Simulate runs one draw of s on d.
func (e *Evaluator) Simulate(s *scenarios.Scenario, d *deploy.Deployment, draw int) *sim.Result {
	return e.watch(s, d, draw, nil)
}

// watch is Simulate, and shows each attempt to see as it ends.
func (e *Evaluator) watch(
	s *scenarios.Scenario, d *deploy.Deployment, draw int, see func(*record.Request),
) *sim.Result {
	return e.run(s, d, draw, sim.Setup{Trial: sim.Trial{Record: see}})
}

func (e *Evaluator) run(s *scenarios.Scenario, d *deploy.Deployment, draw int, setup sim.Setup) *sim.Result {
	if e.Err() != nil {
		return &sim.Result{}
	}
	setup.Seed, setup.Uncertain = s.Seed+uint64(draw)*seedStride, draw != Own
	result, err := sim.Run(e.ctx, s, d, setup)
	if err != nil {
		e.Fail(err)
		return &sim.Result{}
	}
	return result
}

// Score is one draw, and how it stands against the SLO.
type Score struct {
	*sim.Result
	Verdict slo.Verdict
}

// Judge runs one draw of s on d, and holds it to the SLO of s.
func (e *Evaluator) Judge(s *scenarios.Scenario, d *deploy.Deployment, draw int) Score {
	result := e.Simulate(s, d, draw)
	return Score{Result: result, Verdict: slo.Judge(s, &result.Summary)}
}

// All reports whether ok holds for each index below n. It calls ok on all cores, and starts no call after one fails.
func All(n int, ok func(i int) bool) bool {
	var failed atomic.Bool
	parallel.For(n, func(i int) {
		if !failed.Load() && !ok(i) {
			failed.Store(true)
		}
	})
	return !failed.Load()
}
