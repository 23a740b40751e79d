package findload

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

// simulated stands in for a server. It shares the fit's engine, so these tests show only that the search works.
func simulated(t *testing.T, sets ...string) Measure {
	t.Helper()
	sets = append(sets, "prefill.tokens_per_s=10000", "decode.step=5ms", "engine=sglang")
	d, err := model.LoadDeployment("", sets...)
	if err != nil {
		t.Fatal(err)
	}
	return func(ctx context.Context, s *scenarios.Scenario, _ int) (*record.Run, error) {
		p, err := model.PredictContext(ctx, s, d, model.PredictOptions{Replications: 1, Keep: true})
		if err != nil {
			return nil, err
		}
		p.Run.Kind = record.Measured
		return p.Run, nil
	}
}

func scenario(t *testing.T, arrivals, targets string) *scenarios.Scenario {
	t.Helper()
	s, err := scenarios.Parse("s.yaml", []byte("streams: [{arrivals: {"+arrivals+"}, output_tokens: 4, "+
		"prompt_tokens: {dist: uniform, min: 500, max: 1500}}]\nslo: {"+targets+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTheLoadFoundPassesAndALittleMoreDoesNot(t *testing.T) {
	for name, c := range map[string]struct {
		arrivals, targets string
		sets              []string
		mostSteps         int
	}{
		"from below":  {"rate: 1.5, count: 60", "ttft_p90: 600ms", nil, 4},
		"from above":  {"rate: 30, count: 60", "ttft_p90: 600ms", nil, 4},
		"shedding":    {"rate: 4, count: 60", "max_rejected: 5%", []string{"max_queued_requests=3"}, 8},
		"closed loop": {"concurrency: 1, count: 40", "ttft_p90: 500ms", nil, 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, measure := scenario(t, c.arrivals, c.targets), simulated(t, c.sets...)
			found, err := Search(t.Context(), s, measure)
			if err != nil || !found.Settled || !found.Best().Passed || len(found.Steps) > c.mostSteps {
				t.Fatalf("%v after %d steps: load %v, missed at %v", err, len(found.Steps), found.Load, found.MissedAt)
			}
			beyond := found.Load * 1.1
			if s.ClosedLoop() {
				beyond = found.Load + 1
			}
			more, _ := atLoad(t.Context(), s, beyond)
			run, _ := measure(t.Context(), more, 0)
			if summary := run.Summary(slo.Targets(s)); slo.Judge(s, &summary).Passed() {
				t.Errorf("found %v, but %v passes too", found.Load, beyond)
			}
		})
	}
}

func TestSearchesWithoutAnAnswer(t *testing.T) {
	t.Parallel()
	if _, err := Search(t.Context(), scenario(t, "size: 9", ""), nil); !errors.Is(err, ErrNoSLO) {
		t.Error(err)
	}
	found, err := Search(t.Context(), scenario(t, "concurrency: 2, count: 20", "ttft_p50: 1ms"), simulated(t))
	if err != nil || found.Load != 0 || found.Settled || len(found.Steps) != 2 {
		t.Errorf("a target out of reach: %v, load %v after %d steps", err, found.Load, len(found.Steps))
	}
	found, err = Search(t.Context(), scenario(t, "rate: 5, count: 20", "ttft_p50: 1ms"), simulated(t))
	if err != nil || found.Load != 0 || len(found.Steps) != 2 {
		t.Errorf("out of reach even alone: %v, load %v after %d steps", err, found.Load, len(found.Steps))
	}
	found, err = Search(t.Context(), scenario(t, "rate: 1, count: 20", "ttft_p99: 1h"), simulated(t))
	if err == nil || !strings.Contains(err.Error(), "needs at least 100") || found.Load != 0 {
		t.Errorf("too few requests: %v, load %v", err, found.Load)
	}
}
