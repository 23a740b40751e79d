package fit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// benchmarked is a server with every common cost.
const benchmarked = "engine=vllm frontend.latency=15ms prefill.tokens_per_s=25000 prefill.attention_tokens=20000 " +
	"decode.step=12ms decode.per_request=40us decode.per_1k_tokens=20us "

// closedLoop is a load of ten requests a client, with lengths within a tenth of their means.
func closedLoop(t testing.TB, clients, input, output int) *scenarios.Scenario {
	t.Helper()
	return mustScenario(t, `streams: [{arrivals: {type: closed, concurrency: %d, count: %d},
  prompt_tokens: {dist: uniform, min: %d, max: %d}, output_tokens: {dist: uniform, min: %d, max: %d}}]`,
		clients, 10*clients, input*9/10, input*11/10, output*9/10, output*11/10)
}

// summaryTable writes the totals of a closed loop for each pair of lengths and each number of clients.
func summaryTable(t testing.TB, truth *deploy.Deployment, lengths [][2]int, clients ...int) string {
	t.Helper()
	var table strings.Builder
	table.WriteString("concurrency,requests,input_tokens,output_tokens,length_spread,ttft_mean_s,itl_mean_s\n")
	for i, pair := range lengths {
		for _, n := range clients {
			s := measure(t, closedLoop(t, n, pair[0], pair[1]), truth, uint64(i+n)).Summary(record.Targets{})
			fmt.Fprintf(&table, "%d,%d,%d,%d,0.1,%g,%g\n", n, s.Requests, pair[0], pair[1], s.TTFT.Mean, s.ITL.Mean)
		}
	}
	path := filepath.Join(t.TempDir(), "totals.csv")
	if err := os.WriteFile(path, []byte(table.String()), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantPredicted(t *testing.T, s *scenarios.Scenario, fitted, truth *deploy.Deployment) {
	t.Helper()
	result, err := sim.Simulate(t.Context(), s, fitted, sim.Trial{Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	got, want := result.Summary, measure(t, s, truth, 1).Summary(record.Targets{})
	if offBy(got.TTFT.Mean, want.TTFT.Mean) > 0.15 || offBy(got.ITL.Mean, want.ITL.Mean) > 0.04 {
		t.Errorf("predicted TTFT %g and ITL %g, where they are %g and %g:\n%s",
			got.TTFT.Mean, got.ITL.Mean, want.TTFT.Mean, want.ITL.Mean, fitted.YAML("."))
	}
}

func TestTotalsPredictALoadBetweenThem(t *testing.T) {
	for name, keys := range map[string]string{"plain": "", "arrivals held for some steps": "frontend.steps=20"} {
		t.Run(name, func(t *testing.T) {
			truth := mustDeployment(t, benchmarked+keys)
			table := summaryTable(t, truth, [][2]int{{1000, 300}, {8000, 300}}, 2, 8, 32)
			f, err := Fit(t.Context(), Input{Totals: []string{table}, Known: mustDeployment(t, "engine=vllm")})
			if err != nil {
				t.Fatal(err)
			}
			wantPredicted(t, closedLoop(t, 16, 4000, 300), f.Deployment, truth)
			wantKeys(t, f.Deployment, within{key: "kv.device_tokens"}, within{key: "max_running_requests"})
			for _, r := range f.Runs {
				if offBy(r.Fitted.TTFT.Mean, r.Measured.TTFT.Mean) > 0.15 {
					t.Errorf("%s: %+v is fitted as %+v", r.Name, r.Measured.TTFT, r.Fitted.TTFT)
				}
			}
			if len(f.Runs) != 6 {
				t.Errorf("%d rows are shown", len(f.Runs))
			}
		})
	}
}

// The run shows only prefill, and the totals have one length. Neither alone predicts the load.
func TestRunsAndTotalsAreFittedTogether(t *testing.T) {
	truth := mustDeployment(t, benchmarked)
	prefills := mustScenario(t, `streams: [{arrivals: {type: constant, rate: 0.5, duration: 60s},
  prompt_tokens: {dist: uniform, min: 100, max: 16000}, output_tokens: 1}]`)
	f, err := Fit(t.Context(), Input{
		Runs:   []*record.Run{measure(t, prefills, truth, 1)},
		Totals: []string{summaryTable(t, truth, [][2]int{{1000, 300}}, 2, 8, 32)},
	})
	if err != nil {
		t.Fatal(err)
	}
	wantKeys(t, f.Deployment, within{"prefill.tokens_per_s", 25000, 0.03}, within{"decode.step", 0.012, 0.05})
	wantPredicted(t, closedLoop(t, 4, 12000, 20), f.Deployment, truth)
}

func TestOneTotalGivesTwoCostsAndWideIntervals(t *testing.T) {
	table := summaryTable(t, mustDeployment(t, benchmarked), [][2]int{{2000, 100}}, 16)
	f, err := Fit(t.Context(), Input{Totals: []string{table}, Known: mustDeployment(t, "engine=vllm")})
	if err != nil {
		t.Fatal(err)
	}
	rate, info := intervalOf(t, f, rateKey), f.Deployment.Fit
	if len(f.Estimates) != 2 || !holds(rate, 25000) || info.Quality == deploy.GoodFit || info.MeanError < 0.1 {
		t.Errorf("estimates %+v, with the rate in %v:\n%s", f.Estimates, rate, f.Deployment.YAML("."))
	}
}

// BenchmarkFitSummaryTable has the shape of a published sweep: three pairs of lengths at five loads.
func BenchmarkFitSummaryTable(b *testing.B) {
	truth := mustDeployment(b, benchmarked+"fit.run_drift=3%")
	table := summaryTable(b, truth, [][2]int{{1000, 1000}, {1000, 8000}, {8000, 1000}}, 4, 8, 16, 32, 64)
	in := Input{Totals: []string{table}, Known: mustDeployment(b, "engine=vllm")}
	for b.Loop() {
		if _, err := Fit(b.Context(), in); err != nil {
			b.Fatal(err)
		}
	}
}
