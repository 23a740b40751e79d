package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

// planInputs are what to plan for.
type planInputs struct {
	scenario   *scenarios.Scenario
	deployment *model.Deployment
	run        *record.Run // that the scenario comes from, or nil
	// sameLoad says that no override makes the scenario send other requests than the run did.
	sameLoad bool
}

func (f planFlags) read(ctx context.Context, source string) (in planInputs, err error) {
	if !meantAsRun(source) {
		in.scenario, in.deployment, err = f.load(ctx, source)
		return in, err
	}
	if err := f.checkKeys(); err != nil {
		return in, err
	}
	if in.run, err = record.OpenContext(ctx, source); err != nil {
		return in, err
	}
	replay, err := model.Replay(in.run)
	if err != nil {
		return in, fmt.Errorf("%s: %w", source, err)
	}
	recorded := scenarioToAdvise(in.run, replay)
	if in.scenario, err = recorded.WithContext(ctx, f.scenarioSets()...); err != nil {
		return in, fmt.Errorf("%s: %w", source, err)
	}
	in.sameLoad = in.scenario.Fingerprint() == recorded.Fingerprint() && in.scenario.Seed == recorded.Seed
	in.deployment, err = f.loadDeployment(f.deploymentSets())
	return in, err
}

// scenarioToAdvise prefers a run's own scenario to its replay, since advice should hold for other
// draws too. But an imported run has no streams, and a run keeps no copy of a trace or a dataset.
func scenarioToAdvise(run *record.Run, replay *scenarios.Scenario) *scenarios.Scenario {
	s, err := scenarios.Parse("run.json", run.Scenario)
	isTrace := func(stream scenarios.Stream) bool {
		return stream.Trace.Path != "" || stream.Dataset.Path != "" || stream.Recorded > 0
	}
	sentAll := run.Complete && run.Shards <= 1
	if err != nil || !sentAll || len(s.Streams) == 0 || slices.ContainsFunc(s.Streams, isTrace) {
		return replay
	}
	s.Seed = run.Seed
	return s
}

// checkedAgainst has a plan for s compare its model with what a run of s measured.
func checkedAgainst(ctx context.Context, run *record.Run, s *scenarios.Scenario) (plan.Options, error) {
	if run.Kind == record.Predicted {
		return plan.Options{}, nil
	}
	measured, err := run.SummaryContext(ctx, slo.Targets(s))
	return plan.Options{Measured: &measured}, err
}
