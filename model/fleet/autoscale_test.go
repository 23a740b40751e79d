package fleet

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/fleet/internal/hpa"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/scenarios"
)

// slow needs a replica for about every 0.2 requests a second, so that hours of it are few requests.
var slow = []string{"prefill.tokens_per_s=1500", "startup=2m", "price_per_gpu_hour=2", "router.policy=least_loaded"}

func hours(stages string) *scenarios.Scenario {
	return scenario(`{slo: {ttft_p99: 20s}, streams: [{arrivals: {stages: ` + stages +
		`}, prompt_tokens: {dist: uniform, min: 4000, max: 8000}, output_tokens: 200}]}`)
}

func autoscaled(t *testing.T, s *scenarios.Scenario, sets ...string) *Sizing {
	t.Helper()
	o := vary("mode=colocated", "growth=1")
	o.Autoscale = true
	return size(t, s, deployment(slices.Concat(slow, sets)...), o)
}

func TestARuleFollowsASlowSwell(t *testing.T) {
	t.Parallel()
	sizing := autoscaled(t, hours("[{duration: 2h, rate: 0.4, ramp_to: 2}, {duration: 2h, ramp_to: 0.4}]"))
	a, fixed := sizing.Autoscaler, sizing.Best
	if !a.Recommended || !a.MeetsSLO || a.Goodput < 0.99 || a.ShareOfFixed > 0.85 || a.ShareOfFixed < 0.5 {
		t.Fatal(a.Verdict)
	}
	if want := 4 * float64(fixed.GPUs); math.Abs(a.Fixed.GPUHours/want-1) > 0.01 || *a.Fixed.Cost > 2*want ||
		a.Fixed.Goodput != fixed.Predicted.Final.Goodput {
		t.Errorf("the fixed fleet of %d GPUs takes %v hours", fixed.GPUs, a.Fixed.GPUHours)
	}
	// A queue is empty until it is too late, so the usual rule swings between too few and too many.
	if a.Signal == "waiting_requests" || a.Usual.MeetsSLO {
		t.Errorf("it scales on %s, and the usual rule gives %v", a.Signal, a.Usual.Goodput)
	}
	if first, middle := a.Timeline[5], a.Timeline[len(a.Timeline)/2]; middle.Replicas < 2*first.Replicas {
		t.Errorf("from %+v to %+v", first, middle)
	}
}

func TestAFixedFleetWinsWhereScalingCannot(t *testing.T) {
	t.Parallel()
	for why, sizing := range map[string]*Sizing{
		"too steady": autoscaled(t, hours("[{duration: 2h, rate: 1}]")),
		"too short":  autoscaled(t, hours("[{duration: 5m, rate: 0.2}, {duration: 3m, rate: 2}]")),
		"rises faster": autoscaled(t,
			hours("[{duration: 90m, rate: 0.1}, {duration: 10m, rate: 2}, {duration: 90m, rate: 0.1}]"),
			"startup=15m"),
	} {
		if a := sizing.Autoscaler; a.Recommended || !strings.HasPrefix(a.Verdict, "Keep the fixed fleet") ||
			a.ShareOfFixed == 1 && !strings.Contains(a.Verdict, why) || !a.MeetsSLO {
			t.Errorf("%s: %s", why, a.Verdict)
		}
	}
}

func TestAnUnknownStartupIsSaidFirst(t *testing.T) {
	t.Parallel()
	sizing := autoscaled(t, hours("[{duration: 20m, rate: 1}]"), "startup=null")
	if sizing.Trusted || !strings.HasPrefix(sizing.Verdict, "The time that a new replica needs is unknown") ||
		sizing.Autoscaler.StartupS != 300 {
		t.Error(sizing.Verdict)
	}
}

func TestAReplayWaitsForTheScrapeAndTheStartAndPaysForDraining(t *testing.T) {
	t.Parallel()
	// Twelve replies of 100 s each, from 20 s on.
	s := scenario(`{slo: {ttft_p50: 1m}, streams: [
		{arrivals: {size: 12, start: 20s}, prompt_tokens: 10, output_tokens: 1000},
		{arrivals: {size: 1, start: 100s}, prompt_tokens: 10, output_tokens: 1000},
		{arrivals: {size: 1, start: 101s}, prompt_tokens: 10, output_tokens: 1000},
		{arrivals: {size: 1, start: 4m}, prompt_tokens: 10, output_tokens: 1}]}`)
	d := deployment("replicas=1", "decode={step: 100ms}", "startup=50s", "router.policy=least_loaded")
	z := &sizer{Evaluator: evaluate.New(t.Context())}
	z.traffic = must(measureTraffic(z.Evaluator, s, d))
	b := z.newBench(s, z.traffic.requests)
	r := b.newReplay(rule{Rule: hpa.Rule{Target: 6, Min: 1, Max: 2}, signal: signalsOf(d)[1]})
	b.Undergo(d, evaluate.Ordeal{Setup: r.setup()})
	// The scrape at 30 s sees them, and the sync at 45 s acts on it. The one at 135 s sees only the later two.
	for at, want := range map[int][3]int{
		30: {1, 0, 0}, 45: {1, 1, 0}, 90: {1, 1, 0}, 105: {2, 0, 0}, 135: {2, 0, 0}, 150: {1, 0, 1}, 195: {1, 0, 1},
		210: {1, 0, 0},
	} {
		if c := r.scrapes[at/int(scrapeEvery/time.Second)]; [3]int{c.Ready, c.Starting, c.Draining} != want {
			t.Errorf("at %d s: %+v, want %v ready, starting and draining", at, c, want)
		}
	}
	if got, want := r.meanReplicas(), 1+11.0/17; math.Abs(got-want) > 1e-9 {
		t.Errorf("%v replicas are paid for, want %v", got, want)
	}
}

func TestAShortPeakThatTheWholeRunHidesIsNamed(t *testing.T) {
	t.Parallel()
	s := must(hours("[{duration: 4h, rate: 0.3}, {duration: 10m, rate: 0.8}, {duration: 4h, rate: 0.3}]").
		With("slo={ttft_p90: 20s}"))
	sizing := size(t, s, deployment(slow...), vary("mode=colocated", "growth=1"))
	if !warns(sizing.Warnings, "peak_missed") {
		t.Errorf("%s: %v", sizing.Verdict, sizing.Warnings)
	}
}
