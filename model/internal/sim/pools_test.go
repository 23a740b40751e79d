package sim

import (
	"math"
	"testing"

	"github.com/spillway-llm/spillway/model/record"
)

func TestAStreamWithReplicasOfItsOwnWaitsForNoOther(t *testing.T) {
	s := mustScenario(t, `streams:
  - {name: batch, arrivals: {size: 10}, prompt_tokens: 1000, output_tokens: 1}
  - {name: people, arrivals: {size: 2, start: 1ms}, prompt_tokens: 1000, output_tokens: 1}`)
	const server = "overlap=false prefill.tokens_per_s=1000 prefill.chunk_tokens=1000 "
	for tenants, want := range map[string]struct {
		longest map[string]float64
		gpus    int
	}{
		"": {map[string]float64{"batch": 10, "people": 11.999}, 1},
		`tenants=[{"stream":"people","replicas":2}]`: {map[string]float64{"batch": 10, "people": 1}, 3},
	} {
		d, longest := mustDeployment(t, server+tenants), map[string]float64{}
		result, err := Simulate(t.Context(), s, d, Trial{Record: func(r *record.Request) {
			longest[r.Stream] = max(longest[r.Stream], r.TTFT.Seconds())
		}})
		if err != nil {
			t.Fatal(err)
		}
		for stream, seconds := range want.longest {
			if math.Abs(longest[stream]-seconds) > 1e-6 {
				t.Errorf("%q: %s waits up to %v s, want %v", tenants, stream, longest[stream], seconds)
			}
		}
		if d.GPUs() != want.gpus || result.PrefillTokens != 12_000 {
			t.Errorf("%q: %d GPUs compute %d tokens", tenants, d.GPUs(), result.PrefillTokens)
		}
	}
}
