package fleet

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

var trials = flag.Int("trials", 6, "random scenarios to size")

var server = []string{
	"model=qwen3-32b", "gpu=h100-sxm", "tp=2", "replicas=2", "prefill={tokens_per_s: 16000, overhead: 15ms}",
	"decode={step: 13ms, per_request: 50us, per_1k_tokens: 40us}", "kv.device_tokens=300k", "host.memory_gb=400",
}

const chat = `
streams: [{name: chat, arrivals: {rate: 8, duration: 60s}, prompt_tokens: {dist: uniform, min: 2000, max: 8000},
  output_tokens: 100}]
slo: {ttft_p95: 2s}`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func scenario(text string, sets ...string) *scenarios.Scenario {
	return must(scenarios.Parse("test", []byte(text), sets...))
}

func deployment(sets ...string) *deploy.Deployment {
	return must(deploy.Load("", slices.Concat(server, sets)...))
}

func vary(axes ...string) (o Options) {
	for _, axis := range axes {
		o.Vary = append(o.Vary, must(plan.ParseAxis(axis)))
	}
	return o
}

// size also holds each option to its word: its overrides give its prediction, its GPUs and its cost.
func size(t *testing.T, s *scenarios.Scenario, d *deploy.Deployment, o Options) *Sizing {
	t.Helper()
	sizing, err := Size(t.Context(), s, d, o)
	if err != nil {
		t.Fatal(err)
	}
	for i := range sizing.Options {
		option := &sizing.Options[i]
		fleet := must(d.With(option.Set...))
		got := must(sim.Simulate(t.Context(), s, fleet, sim.Trial{Seed: s.Seed})).Summary
		if !reflect.DeepEqual(got, option.Predicted) || fleet.GPUs() != option.GPUs || slo.Judge(s, &got).Missed() {
			t.Errorf("%v gives %d GPUs and %+v, not %d and %+v",
				option.Set, fleet.GPUs(), got.TTFT, option.GPUs, option.Predicted.TTFT)
		}
		if option.CostPerHour != nil && math.Abs(*option.CostPerHour-fleet.CostPerHour()) > 1e-6 {
			t.Errorf("%v costs %v, not %v", option.Set, fleet.CostPerHour(), *option.CostPerHour)
		}
	}
	return sizing
}

const freshSeeds = 20

// passes counts the fresh seeds on which d meets the SLO, and gives up once it has missed more than so many.
func passes(t *testing.T, s *scenarios.Scenario, d *deploy.Deployment, forgiven int) (passed int) {
	t.Helper()
	for seed := 0; seed < freshSeeds && seed-passed <= forgiven; seed++ {
		result := must(sim.Simulate(t.Context(), s, d, sim.Trial{Seed: uint64(7000 + seed), Uncertain: true}))
		if slo.Judge(s, &result.Summary).Passed() {
			passed++
		}
	}
	return passed
}

func warns(warnings []record.Warning, code string) bool {
	return slices.ContainsFunc(warnings, func(w record.Warning) bool { return w.Code == code })
}

func randomScenario(r *rand.Rand) *scenarios.Scenario {
	prefix := []string{"null", "{groups: 60, tokens: 6000}", "{groups: 4, tokens: 3000}"}[r.IntN(3)]
	target := []string{"ttft_p95: 2s", "ttft_p99: 4s", "ttft_p90: 1500ms, itl_p99: 90ms"}[r.IntN(3)]
	rate := 4 + r.Float64()*8
	return scenario(fmt.Sprintf(`{seed: %d, slo: {%s}, streams: [{arrivals: {rate: %f, cv: %f, count: 500}, prefix: %s,
		prompt_tokens: {dist: lognormal, median: %d, sigma: 0.4, max: 9000}, output_tokens: %d}]}`,
		r.IntN(1000), target, rate, 0.7+r.Float64(), prefix, 1000+r.IntN(4000), 20+r.IntN(200)))
}

// rivals lists the fleets of up to so many replicas that a brute-force scan tries.
func rivals(most int) (fleets [][]string) {
	for _, policy := range []string{"round_robin", "least_loaded", "cache_aware", "power_of_two"} {
		for _, cache := range []string{"hicache=null", "hicache.size_gb=190"} {
			for n := 1; n <= most; n++ {
				common := []string{"router.kind=smg", "router.policy=" + policy, cache}
				fleets = append(fleets, append(slices.Clone(common), fmt.Sprint("replicas=", n)))
				for decode := 1; decode < n; decode++ {
					fleets = append(fleets, append(slices.Clone(common), "mode=pd",
						"transfer={latency: 20ms, tokens_per_s: 96k}",
						fmt.Sprint("replicas=", n-decode), fmt.Sprint("decode.replicas=", decode)))
				}
			}
		}
	}
	return fleets
}

func TestTheChosenFleetHoldsAndNoneIsMuchCheaper(t *testing.T) {
	t.Parallel()
	held := 0
	for trial := range *trials {
		s, d := randomScenario(rand.New(rand.NewPCG(uint64(trial), 14))), deployment()
		best := size(t, s, d, Options{}).Best
		if best == nil {
			t.Fatalf("trial %d has no fleet", trial)
		}
		// One that meets nine draws in ten misses six of twenty about once in a hundred trials.
		passed := passes(t, s, must(d.With(best.Set...)), freshSeeds)
		if held += passed; passed < freshSeeds-6 {
			t.Errorf("trial %d: %v meets the SLO on %d of %d seeds", trial, best.Set, passed, freshSeeds)
		}
		for _, sets := range rivals(best.Replicas + best.DecodeReplicas - 2) {
			if passes(t, s, must(d.With(sets...)), 1) >= freshSeeds-1 {
				t.Errorf("trial %d: %v holds too, against %v", trial, sets, best.Set)
			}
		}
	}
	t.Logf("the chosen fleets meet the SLO on %d of %d fresh seeds", held, *trials*freshSeeds)
	if held < *trials*freshSeeds*9/10 {
		t.Error("that is under nine in ten")
	}
}

func TestTheBillAndWhatDecided(t *testing.T) {
	t.Parallel()
	s, d := scenario(chat), deployment("price_per_gpu_hour=2.5", "replicas=8")
	sizing := size(t, s, d, Options{})
	best := sizing.Best
	hourly := 2.5 * float64(best.GPUs)
	tokensAnHour := float64(best.Predicted.PromptTokens+best.Predicted.OutputTokens) / best.Predicted.Duration * 3600
	if *best.CostPerMonth != 730*hourly || math.Abs(*best.CostPerMillionTokens-hourly/tokensAnHour*1e6) > 1e-6 ||
		best.Saving != 1-hourly/40 {
		t.Errorf("%d GPUs cost %v a month and %v a million, and save %v",
			best.GPUs, *best.CostPerMonth, *best.CostPerMillionTokens, best.Saving)
	}
	if !sizing.Feasible || !sizing.Trusted || best.Decided == nil || best.Confirmed.Passed < 18 {
		t.Errorf("%s: decided by %v, confirmed %v", sizing.Verdict, best.Decided, best.Confirmed)
	}
	if !slices.IsSortedFunc(sizing.Options, func(a, b Option) int { return a.GPUs - b.GPUs }) {
		t.Error("the cheapest must come first")
	}
	// The present eight serve about as many users as would need eight.
	need := func(growth float64) int { return size(t, atGrowth(s, growth), d, vary("mode=colocated")).Best.Replicas }
	if most := sizing.Present.MaxGrowth; !sizing.Present.MeetsSLO || need(most) > 8 || need(1.4*most) <= 8 {
		t.Errorf("the present fleet: %+v", sizing.Present)
	}
	if last := sizing.Growth[len(sizing.Growth)-1]; math.Abs(float64(last.Replicas-need(last.Growth))) > 1 {
		t.Errorf("growth: %+v", sizing.Growth)
	}
	if unpriced := size(t, s, deployment(), Options{}).Best; unpriced.CostPerHour != nil {
		t.Errorf("with no price it costs %v", *unpriced.CostPerHour)
	}
}

func TestAnUncertainFitTakesMore(t *testing.T) {
	t.Parallel()
	s, o := scenario(chat, "growth=4"), vary("mode=colocated")
	sure, unsure := size(t, s, deployment(), o).Best, size(t, s, deployment("fit.prefill_error=20%"), o).Best
	if more := float64(unsure.Replicas) / float64(sure.Replicas); more < 1.15 || more > 1.5 {
		t.Errorf("%d replicas against %d, for a server that may be 29%% slower", unsure.Replicas, sure.Replicas)
	}
}

func TestSparesAreOnTopAndTheRouterKeepsItsRetries(t *testing.T) {
	t.Parallel()
	s, d, o := scenario(chat), deployment("router.kind=smg"), vary("mode=colocated")
	plain := size(t, s, d, o).Best
	o.Survive = 2
	spared := size(t, s, d, o).Best
	left := must(d.With(append(spared.Set, fmt.Sprint("replicas=", spared.Replicas-2))...))
	if spared.Replicas < plain.Replicas+2 || spared.Replicas > plain.Replicas+3 || passes(t, s, left, 3) < 17 {
		t.Errorf("%v against %v", spared.Set, plain.Set)
	}
	if left.Router.NoBreaker || left.Router.Attempts == 1 {
		t.Errorf("a dead replica would go unnoticed: %v", spared.Flags.Router)
	}
}

func TestPDIsChosenWherePrefillStallsRepliesAndIsNeverFree(t *testing.T) {
	t.Parallel()
	sizing := size(t, scenario(chat, "slo.itl_p99=20ms"), deployment(), Options{})
	best := sizing.Best
	fleet := must(deployment().With(best.Set...))
	if fleet.Mode != deploy.PD || fleet.Transfer.Latency == 0 || fleet.Transfer.TokensPerS == 0 ||
		best.Replicas <= best.DecodeReplicas || sizing.Trusted || !warns(sizing.Warnings, "transfer_assumed") {
		t.Fatalf("%v: %s", best.Set, sizing.Verdict)
	}
	if f := best.Flags; !slices.Equal(f.Server[:2], []string{"--disaggregation-mode", "prefill"}) ||
		!slices.Equal(f.Decode[:2], []string{"--disaggregation-mode", "decode"}) ||
		f.Router[0] != "--pd-disaggregation" {
		t.Errorf("flags: %+v", f)
	}
	if other := size(t, scenario(chat), deployment("engine=vllm"), Options{}); other.RuledOut[0].Name != "PD" {
		t.Errorf("with no flags for it, PD must be ruled out: %v", other.RuledOut)
	}
}

func TestSharedPrefixesGetARouteAndACacheThatFits(t *testing.T) {
	t.Parallel()
	s := scenario(`{warmup: 150s, slo: {ttft_p90: 1500ms}, streams: [{arrivals: {rate: 5, duration: 300s},
		prefix: {groups: 150, tokens: 12000}, prompt_tokens: 300, output_tokens: 20}]}`)
	sizing := size(t, s, deployment(), vary("mode=colocated"))
	best, plain := sizing.Best, size(t, s, deployment(), vary("mode=colocated", "hicache.size_gb=0")).Best
	fleet := must(deployment().With(best.Set...))
	if gb := fleet.HiCache.SizeGB; gb == 0 || 2*gb > 400 || best.Replicas >= plain.Replicas ||
		!slices.Contains(best.Flags.Server, fmt.Sprint(gb)) {
		t.Errorf("%v with %v, against %v", best.Set, best.Flags.Server, plain.Set)
	}
}

func TestOnePoolWithPrioritiesIsComparedWithSeparatePools(t *testing.T) {
	t.Parallel()
	s := scenario(`streams:
  - {name: people, arrivals: {rate: 2, duration: 4m}, prompt_tokens: 500, output_tokens: 50, slo: {ttft_p99: 1s}}
  - {name: batch, arrivals: {size: 50, every: 1m, bursts: 4}, prompt_tokens: 8k, output_tokens: 50,
     slo: {ttft_p99: 1m}}`)
	replicas := map[string]int{}
	for _, option := range size(t, s, deployment(), vary("mode=colocated")).Options {
		for _, kind := range []string{"priorities", "separate pools"} {
			if strings.Contains(option.Name, kind) && len(option.Flags.Clients) > 0 {
				replicas[kind] = option.Replicas
			}
		}
	}
	if replicas["priorities"] != 1 || replicas["separate pools"] != 2 {
		t.Errorf("replicas: %v", replicas)
	}
}

func TestOtherHardware(t *testing.T) {
	t.Parallel()
	o := vary("gpu=h100-sxm,h200-sxm,l4", "tp=1,2", "mode=colocated")
	o.Prices = map[string]float64{"h200-sxm": 1}
	d := deployment("price_per_gpu_hour=3", "weights_gb=65")
	sizing := size(t, scenario(chat, "streams.0.prompt_tokens.max=45000", "slo.ttft_p95=10s", "load=0.2"), d, o)
	best := sizing.Best
	if !slices.Contains(best.Set, "gpu=h200-sxm") || *best.CostPerHour != float64(best.GPUs) ||
		!best.EstimatedHardware ||
		sizing.Trusted || !strings.HasPrefix(sizing.Verdict, "The best fleet is on hardware that was not measured") ||
		!warns(sizing.Warnings, "estimated_hardware") {
		t.Errorf("%v: %s", best.Set, sizing.Verdict)
	}
	if slices.Contains(best.Set, "tp=1") != slices.Contains(best.Flags.Server, "--tp-size") {
		t.Errorf("%v has the flags %v", best.Set, best.Flags.Server)
	}
	reasons := fmt.Sprint(sizing.RuledOut)
	for _, want := range []string{"not fit on l4 with tp 1", "not fit on l4 with tp 2", "the longest prompt has 4"} {
		if !strings.Contains(reasons, want) {
			t.Errorf("no %q in %s", want, reasons)
		}
	}
	o.Prices = nil
	if !warns(size(t, scenario(chat), d, o).Warnings, "price_assumed") {
		t.Error("one price for two GPUs must be remarked on")
	}
}

func TestATargetBelowOnePrefillIsExplainedWithoutASearch(t *testing.T) {
	t.Parallel()
	var steps []string
	o := Options{Progress: func(step string) { steps = append(steps, step) }}
	sizing := size(t, scenario(chat, "streams.0.prompt_tokens=8000", "slo.ttft_p95=400ms"), deployment(), o)
	// 8,000 tokens at 16,000 a second, and one pass.
	if sizing.Feasible || sizing.Best != nil ||
		!strings.Contains(sizing.Verdict, "p95 TTFT is 515 ms (target: 400 ms)") ||
		len(steps) > 1 {
		t.Errorf("%s, after %v", sizing.Verdict, steps)
	}
}

func TestATargetThatLeavesNoMarginSaysSo(t *testing.T) {
	t.Parallel()
	s := scenario(chat, "streams.0.prompt_tokens=8000", "slo.ttft_p95=560ms", "streams.0.arrivals={rate: 1, count: 60}")
	sizing := size(t, s, deployment("fit.prefill_error=20%"), vary("mode=colocated"))
	if !sizing.Feasible || !warns(sizing.Warnings, "marginal") {
		t.Errorf("%s: %v", sizing.Verdict, sizing.Warnings)
	}
}

func TestALargeScenarioIsSampledAndThenRunWhole(t *testing.T) {
	t.Parallel()
	s, d := scenario(chat, "growth=120"), deployment()
	best := size(t, s, d, vary("mode=colocated")).Best
	fewer := must(d.With(append(best.Set, fmt.Sprint("replicas=", best.Replicas*97/100))...))
	if best.Predicted.Requests < 50_000 || passes(t, s, fewer, 0) == freshSeeds {
		t.Errorf("%v for %d requests", best.Set, best.Predicted.Requests)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for want, call := range map[string]struct {
		s *scenarios.Scenario
		d *deploy.Deployment
		o Options
	}{
		"no SLO":                 {scenario(chat, "slo=null"), deployment(), Options{}},
		"needs the prefill rate": {scenario(chat), deployment("prefill=null"), Options{}},
		"over 10,000,000":        {scenario(chat, "growth=30000"), deployment(), Options{}},
		"choose from 0":          {scenario(chat), deployment(), Options{Survive: -1}},
		"finds the replicas":     {scenario(chat), deployment(), vary("replicas=1,2")},
		"different scenarios":    {scenario(chat), deployment(), vary("load=1,2")},
		"over 64 combinations":   {scenario(chat), deployment(), vary("dp=1..9", "tp=1..8")},
		"add --set tp=N":         {scenario(chat), deployment("tp=null"), vary("tp=2,4")},
		"add --set gpu=NAME":     {scenario(chat), deployment("gpu=null"), vary("gpu=l40s")},
		"not a known GPU":        {scenario(chat), deployment(), Options{Prices: map[string]float64{"h300": 1}}},
		"no metrics":             {scenario(chat), deployment("engine=generic"), Options{Autoscale: true}},
		"name of a label": {
			scenario(chat), deployment(), Options{Autoscale: true, Match: map[string]string{"a}": ""}},
		},
	} {
		if _, err := Size(t.Context(), call.s, call.d, call.o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	o := Options{Progress: func(step string) {
		if strings.HasPrefix(step, "confirming") {
			stop()
		}
	}}
	if _, err := Size(ctx, scenario(chat), deployment(), o); !errors.Is(err, context.Canceled) {
		t.Errorf("after an interrupt: %v", err)
	}
	stop()
}
