package logfit_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/warn"
)

const vllmStartUp = "(APIServer pid=1) INFO 03-02 09:59:00 [utils.py:278] non-default args: {'model': '/m/x', " +
	"'api_key': ['hunter2'], 'tensor_parallel_size': 2, 'max_num_seqs': 64, 'kv_cache_dtype': 'fp8'}\n" +
	"(APIServer pid=1) INFO 03-02 09:59:01 [scheduler.py:222] " +
	"Chunked prefill is enabled with max_num_batched_tokens=2048.\n" +
	"(EngineCore_DP0 pid=9) INFO 03-02 09:59:02 [core.py:75] Initializing a V1 LLM engine (v0.11.0) with config: " +
	"model='/m/x', speculative_config=None, tensor_parallel_size=2, enable_prefix_caching=True\n" +
	"(EngineCore_DP0 pid=9) INFO 03-02 09:59:30 [kv_cache_utils.py:849] GPU KV cache size: 922,496 tokens\n" +
	"(EngineCore_DP0 pid=9) INFO 03-02 09:59:30 [kv_cache_utils.py:853] " +
	"Maximum concurrency for 40,000 tokens per request: 23.06x\n"

// vllmLine is the figures of a summary. Usage and hits are percentages.
type vllmLine struct {
	engine, running, waiting       int
	prompt, generated, usage, hits float64
}

// summaries writes each line n times, 10 s apart.
func summaries(n int, lines ...vllmLine) string {
	var text strings.Builder
	for i := range n * len(lines) {
		l, at := lines[i/n], time.Date(2026, 3, 2, 10, 0, 10*i, 0, time.UTC)
		fmt.Fprintf(&text, "(APIServer pid=1) INFO %s [loggers.py:127] Engine %03d: "+
			"Avg prompt throughput: %.1f tokens/s, Avg generation throughput: %.1f tokens/s, Running: %d reqs, "+
			"Waiting: %d reqs, GPU KV cache usage: %.1f%%, Prefix cache hit rate: %.1f%%\n",
			at.Format("01-02 15:04:05"), l.engine, l.prompt, l.generated, l.running, l.waiting,
			cmp.Or(l.usage, 30), l.hits)
	}
	return text.String()
}

// saturated fills four passes of 2,000 tokens a second.
var saturated = vllmLine{prompt: 8000, generated: 80, running: 20, waiting: 30}

func TestVLLMSettingsAndRate(t *testing.T) {
	t.Parallel()
	d := mustFit(t, sample(t, "vllm")).Deployment
	wantKeys(t, d, "engine=vllm", "prefill.tokens_per_s=8000", "kv.device_tokens=178880", "fit.quality=fair")

	f := mustFit(t, vllmStartUp+summaries(30, saturated))
	wantKeys(t, f.Deployment, "engine=vllm", `engine_version="0.11.0"`, "tp=2", "max_running_requests=64",
		"kv.dtype=fp8", "prefill.chunk_tokens=2048", "kv.device_tokens=922496", "overlap=false",
		"prefill.tokens_per_s=8000")
	if strings.Contains(fmt.Sprint(string(config.YAML(f.Deployment)), f.Notes, f.Warnings), "hunter2") {
		t.Error("the API key was kept")
	}

	second := saturated
	second.engine = 1
	wantKeys(t, mustFit(t, summaries(9, saturated)+summaries(9, second)).Deployment,
		"dp=2", "replicas=0", "prefill.tokens_per_s=8000")
}

func TestDemandIsNoRate(t *testing.T) {
	t.Parallel()
	for name, l := range map[string]vllmLine{
		"nothing waits":       {prompt: 8000, generated: 80, running: 20},
		"it waits for KV":     {prompt: 8000, generated: 80, running: 20, waiting: 30, usage: 99},
		"it waits for a slot": {prompt: 8000, generated: 256, running: 63, waiting: 30},
		"passes have room":    {prompt: 8000, generated: 800, running: 20, waiting: 30},
	} {
		f := mustFit(t, vllmStartUp+summaries(30, l))
		if rate := f.Deployment.Prefill.TokensPerS; rate != 0 || !warned(f, warn.NoPrefillRate) {
			t.Errorf("%s: %g tok/s, and warnings %v", name, rate, f.Warnings)
		}
	}
}

func TestOlderReleasesCountCachedTokens(t *testing.T) {
	t.Parallel()
	hit := saturated
	hit.prompt, hit.hits = 16_000, 50
	log := summaries(30, hit)
	wantKeys(t, mustFit(t, vllmStartUp+log).Deployment, "prefill.tokens_per_s=8000")
	wantKeys(t, mustFit(t, replace(vllmStartUp, "v0.11", "v0.16")+log).Deployment, "prefill.tokens_per_s=16000")
	wantKeys(t, mustFit(t, log).Deployment, "fit.quality=poor")
}

func TestAPromptThatSpansTwoSummaries(t *testing.T) {
	t.Parallel()
	under, done := saturated, saturated
	under.prompt, done.prompt = 0, 16_000
	d := mustFit(t, vllmStartUp+summaries(1, done, under, done, under, done, under, done)).Deployment
	wantKeys(t, d, "prefill.tokens_per_s=8000")
}

func TestVLLMSteps(t *testing.T) {
	t.Parallel()
	// A step takes 20 ms and 0.5 ms for each request, in the time that prefill leaves.
	serving := func(running int, prompt float64) vllmLine {
		steps := (1 - prompt/saturated.prompt) / (0.020 + 0.0005*float64(running))
		return vllmLine{running: running, prompt: prompt, generated: steps * float64(running)}
	}
	log := summaries(8, saturated, serving(4, 0), serving(12, 800), serving(30, 1600), serving(50, 2400))
	d := mustFit(t, vllmStartUp+log).Deployment
	wantNear(t, "decode.step", d.Decode.Step.Seconds(), 0.020, 0.02)
	wantNear(t, "decode.per_request", d.Decode.PerRequest.Seconds(), 0.0005, 0.05)
}
