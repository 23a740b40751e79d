package sim

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model/record"
)

const longBurst = "streams: [{arrivals: {size: 100}, prompt_tokens: 15000, output_tokens: 64}]"

func TestAPromptThatCanNeverFitFails(t *testing.T) {
	for _, pool := range []string{
		"kv.device_tokens=1000", "mode=pd kv.device_tokens=1000", "mode=pd decode.device_tokens=1000",
	} {
		p := mustPredict(t, mustScenario(t, longBurst), mustDeployment(t, plainCosts+pool))
		if p.Outcomes.Failed != 100 || !warned(p.Warnings, "prompt_too_long") {
			t.Errorf("%s: %+v, with %v", pool, p.Outcomes, p.Warnings)
		}
	}
}

func TestPDFailsWhatWaitsForFiveMinutes(t *testing.T) {
	p := mustPredict(t, mustScenario(t, longBurst), mustDeployment(t, "mode=pd prefill.tokens_per_s=3300"))
	// 66 prompts take 300 s, and the last of them shares a pass with the next.
	if p.Outcomes.OK != 65 || p.Reasons["kv_transfer"] != 35 || warned(p.Warnings, "prompt_too_long") {
		t.Errorf("%+v for the reasons %v, with %v", p.Outcomes, p.Reasons, p.Warnings)
	}
}

func TestAClosedLoopNeedsAnEnd(t *testing.T) {
	const loop = "streams: [{arrivals: {concurrency: 8, %s}, prompt_tokens: 1k, output_tokens: 10}]"
	for _, c := range []struct {
		end, sets string
		refused   bool
	}{
		{"duration: 1m", "engine=sglang", true},
		{"duration: 1m", "mode=pd max_running_requests=4", true},
		{"duration: 1m", "decode.step=10ms", false},
		{"count: 100", "engine=sglang", false},
	} {
		_, err := Predict(t.Context(), mustScenario(t, loop, c.end), mustDeployment(t, c.sets), PredictOptions{})
		if errors.Is(err, errEndless) != c.refused || !c.refused && err != nil {
			t.Errorf("%s on %s: %v", c.end, c.sets, err)
		}
	}
}

func TestARetriedRequestCountsOnceInFinalGoodput(t *testing.T) {
	s := mustScenario(t, `client: {retries: 8}
streams: [{arrivals: {size: 20}, prompt_tokens: 2k, output_tokens: 10}]
slo: {ttft_p99: 30s}`)
	p := mustPredict(t, s, mustDeployment(t, "prefill.tokens_per_s=10000 max_queued_requests=4"))
	if p.Final.Goodput != 1 || p.Goodput > 0.6 {
		t.Errorf("goodput is %v of requests and %v of attempts", p.Final.Goodput, p.Goodput)
	}
}

func TestRefusalsAreTheServersOwn(t *testing.T) {
	type reply struct {
		outcome      record.Outcome
		status, code int
	}
	for sets, want := range map[string]reply{
		"max_queued_requests=1":                                 {record.Rejected, 200, 503},
		"max_queued_requests=1 engine=vllm":                     {record.Rejected, 503, 503},
		"router.max_concurrent_requests=1":                      {record.Rejected, 429, 429},
		"waiting_timeout=1s mode=pd":                            {record.Failed, 200, 500},
		"max_queued_requests=1 engine=vllm router.kind=smg":     {record.Failed, 503, 503}, // its breaker opens
		"mode=pd router.kind=smg router.prefill_max_inflight=1": {record.Rejected, 429, 429},
	} {
		run := measure(t, mustScenario(t, longBurst), mustDeployment(t, plainCosts+sets), 1)
		last := run.Requests[len(run.Requests)-1]
		if got := (reply{last.Outcome, last.Status, last.Code}); got != want {
			t.Errorf("%s: %+v, want %+v", sets, got, want)
		}
	}
}

func TestPrioritiesAndLimitsSurviveAReplay(t *testing.T) {
	s := mustScenario(t, `streams:
  - {name: batch, arrivals: {rate: 4, count: 200}, prompt_tokens: 2k, output_tokens: 50, output_limit: 4k}
  - {name: chat, arrivals: {rate: 1, count: 50}, prompt_tokens: 2k, output_tokens: 50, priority: 1}`)
	d := mustDeployment(t, plainCosts+"priority_scheduling=true kv.device_tokens=20k")
	run := measure(t, s, d, 1) // it stores no scenario, so its records must carry both
	replay, err := Replay(run)
	if err != nil {
		t.Fatal(err)
	}
	measured, replayed := run.Summary(record.Targets{}), mustPredict(t, replay, d).Summary
	batch, _ := measured.Of("batch")
	chat, _ := measured.Of("chat")
	if replayed.TTFT != measured.TTFT || chat.TTFT.P99 > batch.TTFT.P99/4 {
		t.Errorf("replayed %+v, measured %+v, of which chat %+v", replayed.TTFT, measured.TTFT, chat.TTFT)
	}
}

func TestASimulationStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := 0
	s := mustScenario(t, "%s", strings.Replace(mixedLoad, "30s", "10h", 1))
	_, err := Simulate(ctx, s, mustDeployment(t, plainCosts), Trial{Record: func(*record.Request) {
		ended++
		cancel()
	}})
	if !errors.Is(err, context.Canceled) || ended > eventsBetweenLooks {
		t.Errorf("%v, after %d more attempts", err, ended)
	}
}

func TestEachStreamHasItsOwnTimeout(t *testing.T) {
	const stream = "arrivals: {size: 1}, prompt_tokens: 5000, output_tokens: 1"
	s := mustScenario(t, "client: {timeout: 1m}\n"+
		"streams: [{"+stream+"}, {client: {timeout: 1s, retries: 1}, "+stream+"}]")
	p := mustPredict(t, s, mustDeployment(t, "prefill.tokens_per_s=1000"))
	if patient, hasty := p.Streams[0].Outcomes, p.Streams[1].Outcomes; patient.OK != 1 || hasty.Abandoned != 2 {
		t.Errorf("%+v and %+v", patient, hasty)
	}
}
