package gate

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

var (
	trials    = flag.Int("trials", 4, "comparisons in each cell of TestErrorRates")
	requests  = flag.Int("requests", 1000, "requests in each of its runs")
	firstSeed = flag.Uint64("seed", 0, "chooses its trials")
	runDrift  = flag.String("drift", "1%", "standard deviation of its server's speed between runs")
)

// server prefills 1,000 tokens in about 0.1 s. Its speed wanders by 5% from one
// second to the next, and differs between runs.
func server(t testing.TB, slowdown float64, sets ...string) *model.Deployment {
	t.Helper()
	d, err := model.LoadDeployment("", append([]string{
		fmt.Sprintf("prefill={tokens_per_s: %g, overhead: %gms, attention_tokens: 40000, chunk_tokens: 4096}", 10_000/slowdown, 5*slowdown),
		"decode={step: 8ms, per_request: 50us}", "frontend.latency=3ms", "overlap=true", "max_running_requests=64",
		"fit={drift: 5%, drift_period: 1s, run_drift: " + *runDrift + "}",
	}, sets...)...)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func scenario(t testing.TB, text string) *scenarios.Scenario {
	t.Helper()
	s, err := scenarios.Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// measure stands in for `run`. The seed fixes the load, and the day the server's noise.
// As the simulator has one seed for both, the load is drawn first and then replayed.
func measure(t testing.TB, s *scenarios.Scenario, d *model.Deployment, seed, day uint64) *record.Run {
	t.Helper()
	streams := make([]scenarios.Replayed, len(s.Streams))
	for driver := s.Start(scenarios.Draw{Seed: seed}); ; {
		if _, more := driver.Peek(); !more {
			break
		}
		a := driver.Pop()
		stream := &streams[a.Stream]
		stream.Name = s.Streams[a.Stream].Name
		stream.Entries = append(stream.Entries, scenarios.Entry{At: a.At, Prompt: slices.Clone(a.Prompt), PromptTokens: a.PromptTokens, OutputTokens: a.OutputTokens})
		driver.Done(a, a.At, scenarios.Result{OK: true})
	}
	text, _ := s.MarshalJSON()
	run := &record.Run{Meta: record.Meta{
		Kind: record.Measured, Name: "test", Complete: true, Seed: seed, Scenario: text, Fingerprint: s.Fingerprint(),
		Server: record.Server{ // what SGLang says of itself
			Engine: model.SGLang, ChunkTokens: d.Prefill.ChunkTokens, Overlap: &d.Overlap,
			MaxQueuedRequests: d.MaxQueuedRequests, MaxRunningRequests: d.MaxRunningRequests,
		},
	}}
	keep := func(r *record.Request) { run.Requests = append(run.Requests, *r) }
	if _, err := model.Simulate(s.Replay(streams), d, model.Trial{Seed: day, Uncertain: true, Record: keep}); err != nil {
		t.Error(err)
	}
	slices.SortFunc(run.Requests, func(a, b record.Request) int { return cmp.Compare(a.Seq, b.Seq) })
	return run
}

// TestErrorRates gates equal servers, and servers whose prefill takes 15% longer. With -v and
// more -trials it prints the table in docs/gates.md.
func TestErrorRates(t *testing.T) {
	t.Parallel()
	var alarms, misses, pairs int
	for i, load := range []struct{ name, arrivals, limit string }{
		{"moderate", "rate: 4, count", "0"},
		{"near capacity", "rate: 6.5, count", "0"},
		{"overload, shedding", "rate: 10, count", "16"},
		{"overload, no limit", "rate: 10, count", "0"},
		{"burst", "size", "0"},
	} {
		s := scenario(t, fmt.Sprintf("streams: [{arrivals: {%s: %d}, prompt_tokens: {dist: lognormal, median: 1000, p99: 4000}, output_tokens: 32}]", load.arrivals, *requests))
		equal, slower := server(t, 1, "max_queued_requests="+load.limit), server(t, 1.15, "max_queued_requests="+load.limit)
		for _, shift := range []uint64{0, 1} {
			failures := make([][2][]Check, *trials)
			parallel.For(*trials, func(trial int) {
				seed := *firstSeed<<40 + uint64(i)<<32 + uint64(trial)<<4 + shift<<3
				o := Options{Baseline: measure(t, s, equal, seed, seed), Tolerance: DefaultTolerance}
				for j, d := range []*model.Deployment{equal, slower} {
					r, err := Evaluate(measure(t, s, d, seed+shift, seed+uint64(j)+1), o)
					if err != nil {
						t.Error(err)
						return
					}
					failures[trial][j] = r.Failures()
				}
			})
			var failed [2]int
			by := [2]map[string]int{{}, {}}
			for _, trial := range failures {
				for j, checks := range trial {
					failed[j] += min(len(checks), 1)
					for _, c := range checks {
						by[j][c.Name]++
					}
				}
			}
			t.Logf("%s, %s seed: %d false alarms %v, %d detected %v, of %d", load.name, []string{"same", "other"}[shift], failed[0], by[0], failed[1], by[1], *trials)
			if !withinTargets(failed[0], *trials-failed[1], *trials) {
				t.Errorf("%s: want at most 2%% false alarms and 5%% misses", load.name)
			}
			alarms, misses, pairs = alarms+failed[0], misses+*trials-failed[1], pairs+*trials
		}
	}
	t.Logf("in all: %d false alarms and %d misses in %d pairs", alarms, misses, pairs)
	if !withinTargets(alarms, misses, pairs) {
		t.Error("want at most 2% false alarms and 5% misses")
	}
}

func withinTargets(alarms, misses, pairs int) bool {
	return alarms <= (2*pairs+99)/100 && misses <= (5*pairs+99)/100
}
