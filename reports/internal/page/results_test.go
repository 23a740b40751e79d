package page

import (
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/model/observe"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/gate"
	"github.com/spillway-llm/spillway/scenarios"
)

// The pages here hold what the commands really give, for a server that starts about 4.5 requests a second.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func server(sets ...string) *model.Deployment {
	return must(model.LoadDeployment("", append([]string{
		"engine=sglang", "tp=1", "prefill.tokens_per_s=10000", "decode.step=10ms", "kv.device_tokens=200000",
		"price_per_gpu_hour=2",
	}, sets...)...))
}

// surge is 2 requests a second for a minute, with 8 more in its middle third.
func surge(sets ...string) *scenarios.Scenario {
	return must(scenarios.Parse("surge.yaml", []byte(`
name: surge
streams:
  - {arrivals: {rate: 2, duration: 60s}, prompt_tokens: 2000, output_tokens: 20, prefix: {tokens: 200}}
  - {arrivals: {rate: 8, start: 20s, duration: 10s}, prompt_tokens: 2000, output_tokens: 20}
slo: {ttft_p95: 2s, max_rejected: 40%}`), sets...))
}

func predicted(s *scenarios.Scenario, d *model.Deployment) *model.Prediction {
	return must(model.Predict(s, d, model.PredictOptions{Replications: 1, Keep: true}))
}

// measured passes a prediction off as a measurement.
func measured(s *scenarios.Scenario, d *model.Deployment) *record.Run {
	run := predicted(s, d).Run
	run.Kind, run.Deployment, run.Samples, run.Server.Engine = record.Measured, nil, nil, "sglang"
	return run
}

func judged(run *record.Run) RunResult {
	return RunResult{Run: run, Gate: must(gate.Evaluate(run, gate.Options{}))}
}

func planPage(tb testing.TB, s *scenarios.Scenario, d *model.Deployment) Page {
	advice := must(plan.Advise(tb.Context(), s, d, plan.Options{Replications: 3, Bounds: true}))
	return Page{Scenario: s, Deployment: d, Plan: advice}
}

func sweepPage(tb testing.TB, s *scenarios.Scenario, vary ...string) Page {
	d := server("max_queued_requests=32")
	sweep := must(plan.RunSweep(tb.Context(), s, d, axes(vary), plan.SweepOptions{Explain: true}))
	return Page{Scenario: s, Deployment: d, Sweep: sweep}
}

func axes(vary []string) (axes []plan.Axis) {
	for _, text := range vary {
		axes = append(axes, must(plan.ParseAxis(text)))
	}
	return axes
}

func sizePage(tb testing.TB) Page {
	s, d := surge("slo.max_rejected=0%"), server("startup=5s")
	options := fleet.Options{Autoscale: true, Vary: axes([]string{"prefill.tokens_per_s=500,10000,40000", "growth=2"})}
	return Page{Scenario: s, Deployment: d, Sizing: must(fleet.Size(tb.Context(), s, d, options))}
}

// observePage is of an outage in which clients retried. Its replay matches.
func observePage(tb testing.TB) Page {
	const dir = "../../../model/observe/testdata/demand/"
	sources := observe.NewSources(time.Time{}, time.Time{}, nil, nil)
	if err := sources.Read(tb.Context(), dir+"retries.csv"); err != nil {
		tb.Fatal(err)
	}
	known := must(model.LoadDeployment(dir+"server.yaml", "price_per_gpu_hour=2"))
	o := must(sources.Observe(tb.Context(), observe.Options{Known: known}))
	return Page{Observation: o, Deployment: o.Deployment}
}
