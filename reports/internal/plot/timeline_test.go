package plot

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/fixture"
	"github.com/spillway-llm/spillway/scenarios"
)

func prepared(t *testing.T, run *record.Run, scenario string) *Run {
	t.Helper()
	s, err := scenarios.Parse("s.yaml", []byte(scenario))
	if err != nil {
		t.Fatal(err)
	}
	r := &Run{Run: run, Summary: run.Summary(slo.Targets(s)), Dots: 100}
	r.HoldTo(s)
	return r
}

func totalSplit(r *Run) (total Split) {
	for _, b := range r.timeline().bins {
		total.add(b.split)
	}
	return total
}

func TestAQueueIsToldFromPrefill(t *testing.T) {
	// Nine come in 8 s to a server that takes 2 s for each, so the nth waits n s.
	r := prepared(t, fixture.QueuedRun("a", 9), "{}")
	if got, want := totalSplit(r), (Split{Attempts: 9, Waiting: 36, Prefill: 18}); got != want {
		t.Errorf("the split is %+v, want %+v", got, want)
	}
	s, _ := r.Strain()
	if s.MostWaiting != 5 || s.Arrived != 9 || s.To != 8*time.Second || s.StartRate != 0.5 || s.AtOnce {
		t.Errorf("the strain is %+v", s)
	}
}

func TestOnlyStretchesThatMissAreMarked(t *testing.T) {
	run := fixture.QueuedRun("a", 80)
	for i := range run.Requests {
		r := &run.Requests[i]
		r.Outcome, r.TTFT, r.E2E = record.OK, time.Second/2, time.Second
		if i >= 20 && i < 30 {
			r.TTFT, r.E2E = 3*time.Second, 3*time.Second
		}
	}
	run.Requests[62].Outcome = record.Rejected
	for scenario, want := range map[string][]chart.Band{
		"slo: {ttft_p90: 2s}":                    {{From: 20, To: 30}, {From: 60, To: 65}},
		"slo: {ttft_p90: 2s, max_rejected: 20%}": {{From: 20, To: 30}},
		"slo: {ttft_p90: 3s, max_rejected: 20%}": nil,
	} {
		if got := prepared(t, run, scenario).timeline().broken(); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", scenario, got, want)
		}
	}
}

func TestAPredictionSplitsItsTTFTAndShowsItsKV(t *testing.T) {
	// Two prefixes take turns on a GPU that holds one, so all but their first requests load 4,000 tokens.
	const sizes = "prefix: {tokens: 4000}, prompt_tokens: 500, output_tokens: 1"
	const scenario = `streams:
  - {arrivals: {type: constant, rate: 0.05, count: 5}, ` + sizes + `}
  - {arrivals: {type: constant, rate: 0.05, count: 5, start: 10s}, ` + sizes + `}`
	s, err := scenarios.Parse("s.yaml", []byte(scenario))
	if err != nil {
		t.Fatal(err)
	}
	d, err := model.LoadDeployment("", "prefill.tokens_per_s=1000", "kv.device_tokens=4600", "hicache.tokens=50000",
		"hicache.load_tokens_per_s=8000")
	if err != nil {
		t.Fatal(err)
	}
	p, err := model.Predict(s, d, model.PredictOptions{Replications: 1, Keep: true})
	if err != nil {
		t.Fatal(err)
	}
	r := prepared(t, p.Run, scenario)
	got, loaded := totalSplit(r), float64(p.Work.HostHitTokens)/8000
	prefilled := float64(p.Work.PrefillTokens) / 1000
	if loaded < 3.5 || math.Abs(got.CacheLoad-loaded)+math.Abs(got.Prefill-prefilled)+got.Waiting > 0.01 {
		t.Errorf("the split is %+v, want %v s of loading and %v s of prefill", got, loaded, prefilled)
	}
	if strain, _ := r.Strain(); math.Abs(strain.FullestKV-4500.0/4600) > 0.01 {
		t.Errorf("KV use peaks at %v", strain.FullestKV)
	}
}
