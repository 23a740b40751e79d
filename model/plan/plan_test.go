package plan

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// shared is a short load whose prefixes overflow the GPU pool of colocated.yaml.
const shared = `
streams:
  - name: docs
    arrivals: {type: poisson, rate: 0.2, duration: 40m}
    prefix: {groups: 40, tokens: 10000}
    prompt_tokens: 500
    output_tokens: 16
slo: {ttft_p99: 30s, max_rejected: 5%}
`

// load takes a scenario's text or the name of an example, and the name of an example deployment or "".
func load(t testing.TB, scenario, deployment string, sets ...string) (*scenarios.Scenario, *model.Deployment) {
	t.Helper()
	var forScenario, forDeployment []string
	for _, set := range sets {
		if config.HasKey(new(model.Deployment), set) {
			forDeployment = append(forDeployment, set)
		} else {
			forScenario = append(forScenario, set)
		}
	}
	var s *scenarios.Scenario
	var err error
	if strings.Contains(scenario, ":") {
		s, err = scenarios.Parse("test", []byte(scenario), forScenario...)
	} else {
		s, err = scenarios.Load("../../examples/"+scenario+".yaml", forScenario...)
	}
	if err != nil {
		t.Fatal(err)
	}
	if deployment != "" {
		deployment = "../../examples/" + deployment + ".yaml"
	}
	d, err := model.LoadDeployment(deployment, forDeployment...)
	if err != nil {
		t.Fatal(err)
	}
	return s, d
}

func advise(t testing.TB, s *scenarios.Scenario, d *model.Deployment) *Advice {
	t.Helper()
	a, err := Advise(t.Context(), s, d, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func planFor(t *testing.T, scenario, deployment string, sets ...string) *Advice {
	t.Helper()
	t.Parallel()
	s, d := load(t, scenario, deployment, sets...)
	return adviseQuickly(t, s, d)
}

// adviseQuickly is for tests that do not depend on how tight the bound is.
func adviseQuickly(t *testing.T, s *scenarios.Scenario, d *model.Deployment) *Advice {
	t.Helper()
	a, err := Advise(t.Context(), s, d, Options{Replications: 3})
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func simulate(t testing.TB, s *scenarios.Scenario, d *model.Deployment, trial model.Trial, sets ...string) record.Summary {
	t.Helper()
	d, err := d.With(sets...)
	if err != nil {
		t.Fatal(err)
	}
	result, err := model.Simulate(s, d, trial)
	if err != nil {
		t.Fatal(err)
	}
	return result.Summary
}

func codes(a *Advice) (all []string) {
	for _, f := range a.Review {
		all = append(all, f.Code)
	}
	for _, w := range a.Warnings {
		all = append(all, w.Code)
	}
	return all
}

func wantCodes(t *testing.T, a *Advice, want ...string) {
	t.Helper()
	for _, code := range want {
		if !slices.Contains(codes(a), code) {
			t.Errorf("no %s among %v", code, codes(a))
		}
	}
}

func TestReferenceBurst(t *testing.T) {
	t.Parallel()
	s, d := load(t, "burst", "colocated")
	a := advise(t, s, d)
	// 30 s at 3,300 tok/s is 6.6 prompts of 15,000 tokens, and one of them is in prefill.
	if q := a.Queue; q.MaxQueuedRequests != 5 || q.MaxQueuedTokens != 75000 || !q.Met || q.BoundS > 30 {
		t.Errorf("queue = %+v", q)
	}
	if got := strings.Join(a.Flags.Server, " "); got != "--max-queued-requests 5" || a.HiCache.Enable {
		t.Errorf("flags = %q, HiCache = %+v", got, a.HiCache)
	}
	if a.Feasible || !strings.Contains(a.Verdict, "30 s and at most 5% rejected cannot both be met") {
		t.Errorf("feasible = %v: %s", a.Feasible, a.Verdict)
	}
	if ok := a.Current.Outcomes.OK; ok < 32 || ok > 33 || a.Current.TTFT.Max < 145 || a.Current.TTFT.Max > 150.001 {
		t.Errorf("the current limit admits %d, the last after %v s", ok, a.Current.TTFT.Max)
	}
	if h := a.Headroom; h.MaxBurst != 6 || h.Bottleneck != "prefill" || math.Abs(h.CapacityPerS-0.22) > 0.005 {
		t.Errorf("headroom = %+v", h)
	}
	marked := slices.DeleteFunc(slices.Clone(a.TradeOff), func(p LimitPoint) bool { return !p.Current && !p.Advised })
	if len(marked) != 2 || marked[0].Limit != 5 || !marked[0].Advised || marked[1].Limit != 32 || !marked[1].Current {
		t.Errorf("marked points = %+v", marked)
	}
	wantCodes(t, a, "limit_too_high", "overlap_unknown")
	if again := advise(t, s, d); !reflect.DeepEqual(a, again) {
		t.Error("a second plan differs from the first")
	}

	if len(a.Remedies) != 3 {
		t.Fatalf("remedies = %+v", a.Remedies)
	}
	for _, r := range a.Remedies {
		for factor, want := range map[float64]bool{1: true, 0.75: false} {
			value := math.Floor(r.Value * factor)
			if r.Key == "load" {
				value = r.Value / factor
			}
			s, d := load(t, "burst", "colocated", r.Key+"="+plainNumber(value), "overlap=false")
			if got := adviseQuickly(t, s, d).Feasible; got != want {
				t.Errorf("%s is advised as %v, and at %v feasible = %v", r.Key, r.Value, value, got)
			}
		}
	}
}

func TestReferenceIncidentIsReviewed(t *testing.T) {
	a := planFor(t, "burst", "pd")
	wantCodes(t, a, "limit_ignored", "limit_too_high", "no_limit", "hicache_size_refused", "hicache_does_not_fit", "hicache_useless",
		"router_token_bucket", "router_retries")
	if len(a.Flags.Server) != 0 || !slices.Equal(a.Flags.Router[:2], []string{"--max-concurrent-requests", "6"}) {
		t.Errorf("flags = %+v", a.Flags)
	}
	if want := []string{"--max-queued-requests", "--enable-hierarchical-cache", "--hicache-size"}; !slices.Equal(a.Flags.Remove, want) {
		t.Errorf("remove = %v", a.Flags.Remove)
	}
	if a.Queue.MaxInFlight != 6 || a.Queue.MaxQueuedRequests != 5 {
		t.Errorf("queue = %+v", a.Queue)
	}
}

func TestSetReproducesThePrediction(t *testing.T) {
	t.Parallel()
	s, d := load(t, shared, "pd", "kv.device_tokens=100k", "router.max_concurrent_requests=50", "router.refill_per_s=50", "router.queue_size=100", "router.queue_timeout=1m")
	a := adviseQuickly(t, s, d)
	if got := simulate(t, s, d, model.Trial{Seed: s.Seed}, a.Set...); !reflect.DeepEqual(got, a.Predicted) {
		t.Errorf("with %v:\n got %+v\nwant %+v", a.Set, got, a.Predicted)
	}
	if !slices.Contains(a.Flags.Server, "--hicache-ratio") || slices.Contains(a.Flags.Server, "--hicache-size") {
		t.Errorf("DeepSeek-V4 needs a ratio: %v", a.Flags.Server)
	}
	wantCodes(t, a, "router_refills", "router_queue")
}

func TestLimitHoldsUnderOverloadThoughTheScenarioIsLight(t *testing.T) {
	a := planFor(t, "burst", "colocated", "load=0.02")
	if a.Queue.MaxQueuedRequests != 5 || !a.Feasible {
		t.Errorf("feasible = %v, queue = %+v", a.Feasible, a.Queue)
	}
}

func TestWhatLowersTheLimit(t *testing.T) {
	base := []string{"load=0.02", "streams.0.prompt_tokens=2000", "overlap=false"}
	s, d := load(t, "burst", "colocated", base...)
	plain := adviseQuickly(t, s, d).Queue.MaxQueuedRequests
	for _, set := range []string{"fit.prefill_error=15%", "client.timeout=15s", "streams.0.slo.ttft_mean=15s", "overlap=true"} {
		t.Run(set, func(t *testing.T) {
			q := planFor(t, "burst", "colocated", append(slices.Clone(base), set)...).Queue
			if q.MaxQueuedRequests >= plain || q.MaxQueuedRequests < plain/4 {
				t.Errorf("limit = %d, against %d without", q.MaxQueuedRequests, plain)
			}
		})
	}
}

func TestEachVLLMLimitIsEnoughAlone(t *testing.T) {
	t.Parallel()
	s, d := load(t, "burst", "", "engine=vllm", "prefill.tokens_per_s=3300", "slo.max_rejected=100%", "streams.0.prompt_tokens={dist: uniform, min: 2000, max: 8000}")
	a := advise(t, s, d)
	if len(a.Set) != 2 || a.Flags.Server[0] != "--max-num-queued-reqs" || a.Flags.Server[2] != "--max-num-queued-tokens" {
		t.Fatalf("set = %v, flags = %v", a.Set, a.Flags.Server)
	}
	for _, set := range a.Set {
		if p99 := simulate(t, s.Sustained(2, 2000), d, model.Trial{Seed: 99}, set).TTFT.P99; p99 > 30 || p99 < 20 {
			t.Errorf("with only %s, p99 TTFT = %v s", set, p99)
		}
	}
}

func TestProxyCap(t *testing.T) {
	a := planFor(t, "burst", "", "engine=llama.cpp", "prefill.tokens_per_s=3300", "max_running_requests=2", "decode.step=1ms")
	if q := a.Queue; q.MaxInFlight != 6 || q.MaxQueuedRequests != 4 || !strings.HasPrefix(a.Flags.Nginx[1], "limit_conn llm 6;") {
		t.Errorf("queue = %+v, nginx = %q", q, a.Flags.Nginx)
	}
}

func TestCapThatABurstWouldDefeatIsWarnedOf(t *testing.T) {
	wantCodes(t, planFor(t, "burst", "pd", "load=0.02", "decode.step=400ms"), "cap_admits_burst")
}

func TestTargetOutOfReach(t *testing.T) {
	a := planFor(t, "burst", "colocated", "slo.ttft_p99=2s")
	if a.Feasible || a.Queue.Met || a.Queue.MaxQueuedRequests != 1 || !strings.HasPrefix(a.Verdict, "No limit can meet a p99 TTFT of 2 s") {
		t.Errorf("%s\n%+v", a.Verdict, a.Queue)
	}
	if len(a.Remedies) != 1 || a.Remedies[0].Key != "prefill.tokens_per_s" {
		t.Errorf("only faster prefill can help, but remedies = %+v", a.Remedies)
	}
}

func TestTargetThatOnlyOverloadBreaks(t *testing.T) {
	a := planFor(t, "burst", "colocated", "slo.ttft_p99=10s")
	if a.Queue.Met || a.Predicted.TTFT.P99 > 10 || !strings.Contains(a.Verdict, "This run keeps it") {
		t.Errorf("p99 = %v: %s", a.Predicted.TTFT.P99, a.Verdict)
	}
}

func TestNoTarget(t *testing.T) {
	a := planFor(t, "burst", "colocated", "slo=null")
	if a.Queue.MaxQueuedRequests != 0 || len(a.Flags.Server) != 0 || len(a.TradeOff) < 3 || !strings.Contains(a.Verdict, "no TTFT target") {
		t.Errorf("%s\n%+v", a.Verdict, a.Flags)
	}
}

func TestVariedLengthsAreWarnedOf(t *testing.T) {
	wantCodes(t, planFor(t, "burst", "colocated", "load=0.02", "streams.0.prompt_tokens={dist: exponential, mean: 3000}"), "lengths_vary")
}

func TestBottleneck(t *testing.T) {
	for want, sets := range map[string][]string{
		"slots": {"max_running_requests=2", "decode.step=50ms"},
		"kv":    {"kv.device_tokens=5000", "decode.step=50ms"},
	} {
		t.Run(want, func(t *testing.T) {
			a := planFor(t, "burst", "colocated", append(sets, "load=0.02", "streams.0.prompt_tokens=1000", "overlap=false")...)
			if a.Headroom.Bottleneck != want {
				t.Errorf("bottleneck = %s", a.Headroom.Bottleneck)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for want, sets := range map[string][]string{
		"prefill.tokens_per_s":         {"prefill.tokens_per_s=0"},
		"about 50,000,000 requests":    {"load=500000"},
		"not a preset":                 {"model=lama"},
		"no request of the scenario f": {"kv.device_tokens=1000"},
	} {
		s, d := load(t, "burst", "colocated", sets...)
		if _, err := Advise(t.Context(), s, d, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: error = %v, want %q", sets, err, want)
		}
	}
}

func TestCancelAtEveryStep(t *testing.T) {
	t.Parallel()
	s, d := load(t, shared, "colocated", "load=3", "streams.0.arrivals.duration=10m")
	for stop := range 5 {
		ctx, cancel := context.WithCancel(t.Context())
		steps := 0
		_, err := Advise(ctx, s, d, Options{Replications: 2, Progress: func(string) {
			if steps++; steps > stop {
				cancel()
			}
		}})
		cancel()
		if steps > stop && !errors.Is(err, context.Canceled) || stop < 4 && err == nil {
			t.Errorf("cancelled at step %d: error = %v", stop, err)
		}
	}
}
