package observe

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/history/scrapetest"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// These tests observe our own engine. They show that what it did can be found again from what it
// would have recorded, and say nothing of real servers: validation/observe does that.

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// server is full at about 6 of the usual requests a second.
func server(t testing.TB, sets ...string) *deploy.Deployment {
	return must(deploy.Load("", append([]string{
		"engine=sglang", "prefill={tokens_per_s: 10000, overhead: 10ms, chunk_tokens: 2048}", "frontend.latency=10ms",
		"decode={step: 20ms, per_request: 0.2ms}",
	}, sets...)...))(t)
}

func scenario(t testing.TB, sets ...string) *scenarios.Scenario {
	return must(scenarios.Parse("test", []byte(`
seed: 1
streams:
  - arrivals:
      type: poisson
      stages: [{duration: 2m, rate: 1.5}, {duration: 2m, rate: 3}, {duration: 2m, rate: 2}]
    prompt_tokens: {dist: lognormal, median: 1100, sigma: 0.6, max: 7000}
    output_tokens: {dist: uniform, min: 20, max: 100}
`), sets...))(t)
}

func predict(t testing.TB, s *scenarios.Scenario, d *deploy.Deployment) *sim.Prediction {
	return must(sim.Predict(t.Context(), s, d, sim.PredictOptions{Replications: 1, Keep: true}))(t)
}

func save(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func metricsFile(t testing.TB, series []scrapetest.Series) string {
	var text bytes.Buffer
	if err := scrapetest.Write(&text, series); err != nil {
		t.Fatal(err)
	}
	return save(t, "metrics.om", text.String())
}

// tableFile writes what a gateway would know: no reply's length unless it came.
func tableFile(t testing.TB, requests []record.Request, more ...func(*record.Request) (column, cell string)) string {
	var text strings.Builder
	for i := range requests {
		r := &requests[i]
		header := "arrival_s,input_tokens,output_tokens,ttft_s,e2e_s,status"
		row := fmt.Sprintf("%.4f,%d,%d,%.4f,%.4f,%s", r.Sent.Seconds(), r.PromptTokens, r.OutputTokens,
			r.TTFT.Seconds(), r.E2E.Seconds(), r.Outcome)
		for _, cellOf := range more {
			column, cell := cellOf(r)
			header, row = header+","+column, row+","+cell
		}
		if i == 0 {
			text.WriteString(header + "\n")
		}
		text.WriteString(row + "\n")
	}
	return save(t, "requests.csv", text.String())
}

func try(t testing.TB, opts Options, paths ...string) (*Observation, error) {
	sources := NewSources(time.Time{}, time.Time{}, nil, nil)
	for _, path := range paths {
		if err := sources.Read(t.Context(), path); err != nil {
			return nil, err
		}
	}
	return sources.Observe(t.Context(), opts)
}

// observed states what a launch command would.
func observed(t testing.TB, path string, sets ...string) *Observation {
	t.Helper()
	known := must(deploy.Load("", append([]string{"prefill.chunk_tokens=2048"}, sets...)...))(t)
	return must(try(t, Options{Known: known}, path))(t)
}

func near[N int | float64](t testing.TB, name string, got, want N, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(got)/float64(want)-1) <= tolerance) {
		t.Errorf("%s is %v, want %v within %.0f%%", name, got, want, 100*tolerance)
	}
}

func warned(o *Observation, code warn.Code) bool {
	return slices.ContainsFunc(o.Warnings, func(w record.Warning) bool { return w.Code == string(code) })
}
