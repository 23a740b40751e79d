package fleet

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/scenarios"
)

func benchmarkSize(b *testing.B, s *scenarios.Scenario, d *deploy.Deployment, o Options) (sizing *Sizing) {
	b.Helper()
	for b.Loop() {
		if sizing = must(Size(b.Context(), s, d, o)); !sizing.Feasible {
			b.Fatal(sizing.Verdict)
		}
	}
	b.ReportMetric(float64(sizing.Best.Replicas+sizing.Best.DecodeReplicas), "replicas")
	return sizing
}

// BenchmarkSizeMooncake needs DATA to name the folder that has that trace.
func BenchmarkSizeMooncake(b *testing.B) {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("DATA"), "mooncake", "conversation_trace.jsonl*"))
	if len(paths) == 0 {
		b.Skip("set DATA to a folder that holds mooncake/conversation_trace.jsonl")
	}
	hour := must(scenarios.Load("burst", "streams=[{trace: {path: "+strconv.Quote(paths[0])+"}}]",
		"slo={ttft_p99: 10s, max_rejected: 1%}"))
	d := deployment("replicas=4", "router.policy=cache_aware", "kv.device_tokens=400k", "gpu=null",
		"prefill={tokens_per_s: 20000, overhead: 15ms, attention_tokens: 60000}", "decode.step=12ms",
		"host={memory_gb: 500, reserve_gb: 50}")
	b.Run("1", func(b *testing.B) { benchmarkSize(b, hour, d, Options{}) })
	b.Run("10", func(b *testing.B) { benchmarkSize(b, atGrowth(hour, 10), d, Options{}) })
	b.Run("100", func(b *testing.B) { benchmarkSize(b, atGrowth(hour, 100), d, Options{}) })
}

func BenchmarkAutoscaleADay(b *testing.B) {
	day, d := must(scenarios.Load("../../examples/day.yaml")), must(deploy.Load("../../examples/fleet.yaml"))
	for _, growth := range []float64{1, 3} {
		b.Run(strconv.Itoa(int(growth)), func(b *testing.B) {
			a := benchmarkSize(b, atGrowth(day, growth), d, Options{Autoscale: true}).Autoscaler
			b.ReportMetric(100*a.Goodput, "%goodput")
			b.ReportMetric(100*a.ShareOfFixed, "%of-fixed")
			b.ReportMetric(100*a.Usual.Goodput, "%usual-goodput")
			b.ReportMetric(100*a.Usual.ShareOfFixed, "%usual-of-fixed")
		})
	}
}
