package logfit_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/ctxtest"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
)

// The figures that this is held to were recorded by the rig and its client, not read from the log.
func TestARealScheduler(t *testing.T) {
	t.Parallel()
	f, err := fitFile(t.Context(), realLogs+"overload.log", nil)
	if err != nil {
		t.Fatal(err)
	}
	d := f.Deployment
	wantNear(t, "the rate of full passes", 2048/(d.Prefill.Overhead.Seconds()+2048/d.Prefill.TokensPerS), 19_338, 0.01)
	wantKeys(t, d, "max_queued_requests=16", "kv.device_tokens=131072", "kv.bytes_per_token=4096",
		"prefill.chunk_tokens=2048", "overlap=true", "fit.quality=good")
	if d.Decode != (deploy.Decode{}) || !warned(f, warn.NoDecode) || d.Fit.PrefillError == 0 {
		t.Errorf("want a fit of prefill, and none of decode:\n%s", config.YAML(d))
	}
	wantNotes(t, f, "queue peaked at 16", "reached its limit", "82,896", "about 90 prompts") // 89 and the warm-up
}

// All but one of this log's timed passes are full. A time that does not depend on the
// size, with each line taken for a late one, fits them too, and would give 100,000 tok/s.
func TestPassesOfOneSizeAreNotAllOverhead(t *testing.T) {
	t.Parallel()
	f, err := fitFile(t.Context(), realLogs+"pd-prefill.log", nil)
	if err != nil {
		t.Fatal(err)
	}
	wantNear(t, "prefill.tokens_per_s", f.Deployment.Prefill.TokensPerS, 2*2048, 0.1) // two lines a second
}

func TestCostsAreRecovered(t *testing.T) {
	t.Parallel()
	for _, late := range []bool{false, true} {
		d := mustFit(t, fakeLog{tokensPerS: 3300, attention: 60_000, late: late, prompts: 60}.String()).Deployment
		wantNear(t, "prefill.tokens_per_s", d.Prefill.TokensPerS, 3300, 0.02)
		wantNear(t, "prefill.attention_tokens", float64(d.Prefill.AttentionTokens), 60_000, 0.05)
		wantNear(t, "decode.step", d.Decode.Step.Seconds(), 0.020, 0.02)
		wantNear(t, "decode.per_request", d.Decode.PerRequest.Seconds(), 0.0005, 0.05)
		wantKeys(t, d, "prefill.chunk_tokens=8192", "max_queued_requests=0", "kv.device_tokens=0")
		if longest := 57 * d.Decode.Per1KTokens; longest > d.Decode.Step/100 {
			t.Errorf("context costs nothing, and is fitted at up to %v a step", longest)
		}
	}
}

func TestLogsAsTheyAreWritten(t *testing.T) {
	t.Parallel()
	of := func(ranks string, rate float64) string {
		return fakeLog{ranks: ranks, tokensPerS: rate, prompts: 30}.String()
	}
	plain := of("", 3300)
	pods := interleave(wrap(of("", 3290), "[pod/a/sglang] $1"), wrap(of("", 3310), "[pod/b/sglang] $1"))
	twoPools := replace(plain, `token usage: 0.10`, "full token usage: 0.10, swa token usage: 0.02")
	for name, c := range map[string]struct {
		text         string
		dp, replicas int
	}{
		"TP ranks":       {text: interleave(of(" TP0", 3300), of(" TP1", 3300))},
		"DP ranks":       {text: interleave(of(" DP0 TP0 EP0", 3290), of(" DP1 TP1 EP1", 3310)), dp: 2},
		"two pods":       {text: pods, replicas: 2},
		"compose":        {text: wrap(plain, "\x1b[36msglang-1  |\x1b[0m $1")},
		"docker JSON":    {text: wrap(plain, `{"log":"$1\n","stream":"stderr"}`)},
		"journal":        {text: wrap(plain, "Mar 01 23:58:00 gpu7 python3[811]: $1")},
		"written twice":  {text: wrap(plain, "$1\n$1")},
		"pasted":         {text: replace(plain, `: `, ":\u00a0")},
		"numbered":       {text: replace(plain, `batch,`, "batch [7],")},
		"no time stamps": {text: replace(plain, `(?m)^\[.*?\] `, "")},
		"sliding window": {text: replace(twoPools, `#token`, "#full token")},
	} {
		d := mustFit(t, c.text).Deployment
		wantNear(t, name, d.Prefill.TokensPerS, 3300, 0.015)
		prompts := 30 * max(c.dp, c.replicas, 1)
		if d.DP != c.dp || d.Replicas != c.replicas || d.Fit.Requests != prompts || d.Decode.Step == 0 {
			t.Errorf("%s:\n%s", name, config.YAML(d))
		}
	}
	if d := mustFit(t, interleave(of("", 3290), of("", 3310))).Deployment; d.Fit.Quality != deploy.PoorFit {
		wantNear(t, "the rate of two servers in one file, not called poor,", d.Prefill.TokensPerS, 3300, 0.05)
	}
	restarted := wrap(plain, "[pod/a/sglang] $1") + wrap(replace(plain, "2026-03", "2026-04"), "[pod/b/sglang] $1")
	wantKeys(t, mustFit(t, restarted).Deployment, "replicas=0", "fit.requests=60")
}

func TestTimeStampsAlone(t *testing.T) {
	t.Parallel()
	var b strings.Builder
	for i := range 60 {
		at := time.Date(2025, 6, 1, 2, 0, 0, 0, time.UTC).Add(time.Duration(i) * 8192 * time.Second / 3300)
		fmt.Fprintf(&b, "[%s TP0] Prefill batch. #new-seq: 2, #new-token: 8192, #cached-token: 0, token usage: 0.05, "+
			"#running-req: 0, #unbootstrapped-req: %d, #queue-req: 20, #transferring-req: 0,\n",
			at.Format(time.DateTime), i)
	}
	for rank := range 4 {
		fmt.Fprintf(&b, "[2025-06-01 02:03:00 TP%d] Prefill transfer failed for request rank=%[1]d req.rid='a1' "+
			"req.bootstrap_room=5 with exception KVTransferError(bootstrap_room=5): Aborted by AbortReq.\n", rank)
	}
	b.WriteString("[2025-06-01 02:03:01 TP0] Prefill batch. #new-seq: 2, #new-tok")
	f := mustFit(t, b.String())
	wantNear(t, "prefill.tokens_per_s", f.Deployment.Prefill.TokensPerS, 3300, 0.01)
	wantKeys(t, f.Deployment, "mode=pd")
	wantNotes(t, f, "queue peaked at 20", "reserve KV peaked at 59", "KVTransferError: 1. Of these, 1 were aborts")
	if i := f.Estimates[0].Interval; !warned(f, warn.DamagedLines) || i[0] > 3300 || i[1] < 3300 {
		t.Errorf("interval %v, warnings %v", i, f.Warnings)
	}
}

const pdStartup = "[2026-03-01 23:00:00] server_args=ServerArgs(model_path='/models/ours', api_key='hunter2', " +
	"tp_size=4, dp_size=1, page_size=256, kv_cache_dtype='fp8_e4m3', max_queued_requests=32, " +
	"disaggregation_mode='prefill', enable_hierarchical_cache=True, hicache_ratio=3.0, hicache_size=0, " +
	"hicache_write_policy='write_back', pp_size=2)\n" +
	"[2026-03-01 23:00:09 TP0] DSV4 memory calculation: bytes_per_full_token=7705.45, available_bytes=11.89 GB\n" +
	"[2026-03-01 23:00:10 TP0] max_total_num_tokens=801536, chunked_prefill_size=8192, max_prefill_tokens=16384, " +
	"max_running_requests=256, context_len=131072\n" +
	"[2026-03-01 23:00:00] server_args=ServerArgs(model_path='/models/ours', tp_size=8, " +
	"disaggregation_mode='decode', num_reserved_decode_tokens=512)\n" +
	"[2026-03-01 23:00:10 TP0] max_total_num_tokens=1641472, chunked_prefill_size=4096, max_prefill_tokens=16384, " +
	"max_running_requests=64, context_len=131072\n"

func TestStartUpGivesTheSettings(t *testing.T) {
	t.Parallel()
	f := mustFit(t, pdStartup+fakeLog{tokensPerS: 3300, prompts: 10}.String())
	wantKeys(t, f.Deployment, "mode=pd", "model=deepseek-v4-flash", "tp=4", "prefill.chunk_tokens=8192",
		"kv.device_tokens=801536", "kv.page_tokens=256", "kv.dtype=fp8", "kv.bytes_per_token=7705.45",
		"hicache.ratio=3", "hicache.write_policy=write_back", "max_running_requests=256",
		"decode.device_tokens=1641472", "decode.reserved_tokens=512", "decode.tp=8", "decode.max_running_requests=64",
		"pp=2", `not_simulated=["--pp-size"]`)
	leftOut := warned(f, warn.NotModelled) && warned(f, warn.SettingNotSimulated)
	if !leftOut || !warned(f, warn.LimitIgnored) || warned(f, warn.DifferentServers) {
		t.Errorf("wrong warnings: %v", f.Warnings)
	}
	if strings.Contains(fmt.Sprint(string(config.YAML(f.Deployment)), f.Notes, f.Warnings), "hunter2") {
		t.Error("the API key was kept")
	}
}

func TestSimulatedSettingsAreCarriedWithNoWarning(t *testing.T) {
	t.Parallel()
	const start = "[2026-03-01 23:00:00] server_args={'model_path': '/m', 'enable_mixed_chunk': True, " +
		"'enable_priority_scheduling': True, 'priority_scheduling_preemption_threshold': 3, " +
		"'disable_priority_preemption': True, 'schedule_conservativeness': 0.5, 'disable_overlap_schedule': True}\n"
	f := mustFit(t, start+fakeLog{tokensPerS: 3300, prompts: 10}.String())
	wantKeys(t, f.Deployment, "mixed_chunk=true", "priority_scheduling=true", "priority_threshold=3",
		"no_priority_preemption=true", "kv.conservativeness=0.5", "overlap=false")
	if warned(f, warn.NotModelled) || warned(f, warn.SettingNotSimulated) {
		t.Errorf("warnings %v", f.Warnings)
	}
}

func TestSpeculation(t *testing.T) {
	t.Parallel()
	const start = "[2026-03-01 23:00:00] server_args={'model_path': '/m', 'speculative_algorithm': 'EAGLE'}\n"
	logged := start + fakeLog{tokensPerS: 3300, accepted: 2.5, prompts: 60}.String()
	unlogged := regexp.MustCompile(`accept len: [\d.]+, `).ReplaceAllString(logged, "")
	// The fake's timed lines give 2.5 and 3 tokens a step.
	for name, c := range map[string]struct {
		text, given    string
		accepted, step float64
	}{
		"logged":           {logged, "", 2.5, 0.020},
		"logged and given": {logged, "speculation.accept_length=4", 4, 0.020},
		"given":            {unlogged, "speculation.accept_length=2.75", 2.75, 0.020},
		"unknown":          {unlogged, "", 0, 0.020 / 2.75},
	} {
		f := mustFit(t, c.text, strings.Fields(c.given)...)
		if got := f.Deployment.Speculation.AcceptLength; got != c.accepted {
			t.Errorf("%s: the accepted length is %g", name, got)
		}
		wantNear(t, name+": decode.step", f.Deployment.Decode.Step.Seconds(), c.step, 0.05)
		perToken := strings.Contains(fmt.Sprint(f.Notes), "the time for one token")
		if perToken != (c.accepted == 0) || warned(f, warn.SettingNotSimulated) {
			t.Errorf("%s: notes %q, warnings %v", name, f.Notes, f.Warnings)
		}
	}
}

func TestKnownKeysAreKept(t *testing.T) {
	t.Parallel()
	log := pdStartup + fakeLog{tokensPerS: 3300, attention: 60_000, prompts: 30}.String()
	known := []string{
		"tp=2", "max_queued_requests=0", "decode.step=15ms", "prefill.overhead=0", "prefill.attention_tokens=60000",
		"host.memory_gb=240",
	}
	d := mustFit(t, log, known...).Deployment
	wantKeys(t, d, known...)
	wantNear(t, "prefill.tokens_per_s", d.Prefill.TokensPerS, 3300, 0.02)

	const wrong = "prefill.tokens_per_s=1000"
	wantKeys(t, mustFit(t, log, wrong).Deployment, wrong, "fit.quality=poor")
}

func TestIdleThroughputGivesNoRate(t *testing.T) {
	t.Parallel()
	var b strings.Builder
	for i := range 50 {
		fmt.Fprintf(&b, "[2026-03-01 10:%02d:00] Prefill batch, #new-seq: 1, #new-token: 600, #cached-token: 0, "+
			"token usage: 0.00, #running-req: 0, #queue-req: 0, #pending-token: 0, "+
			"input throughput (token/s): 10.00\n", i)
	}
	f := mustFit(t, b.String())
	d := f.Deployment
	if d.Prefill != (deploy.Prefill{}) || d.Fit.Quality != deploy.PoorFit || !warned(f, warn.NoPrefillRate) {
		t.Errorf("%s%v", config.YAML(d), f.Warnings)
	}
}

// Loops that were cut short leave nonsense, which no step may trip on or return.
func TestFitStopsAtAnyStep(t *testing.T) {
	t.Parallel()
	text := fakeLog{tokensPerS: 3300, prompts: 5}.String()
	for looks := int64(0); ; looks += 1 + looks/8 {
		ctx := ctxtest.NewFuse(t.Context(), looks)
		_, err := fitText(ctx, t, text, nil)
		if ended := ctx.Looks() > looks; !ended && looks > 0 && err == nil {
			return
		}
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("stopped at look %d, it gave %v", looks, err)
		}
	}
}

func FuzzFitLog(f *testing.F) {
	f.Add(pdStartup + fakeLog{ranks: " DP0 TP0", tokensPerS: 3300, prompts: 2}.String())
	f.Add(fakeLog{tokensPerS: 1, late: true, accepted: 2, prompts: 3}.String())
	f.Add("KV Cache is allocated. #tokens: 1, KV size: 9.5 GB\n" +
		"Decode batch. #running-req: 0, #token: 0, #queue-req: 0\n#retracted_reqs: 3")
	for _, name := range []string{"decode-only", "dynamo-no-throughput", "mamba", "vllm", "window-ratio"} {
		f.Add(sample(f, name))
	}
	f.Add(vllmStartUp + summaries(4, vllmLine{prompt: 8000, generated: 30, running: 9, waiting: 5}))
	f.Fuzz(func(t *testing.T, text string) {
		fitted, err := fitText(t.Context(), t, text, nil)
		if err != nil {
			return
		}
		if _, err := config.Decode("fitted", config.YAML(fitted.Deployment), nil, &deploy.Deployment{}); err != nil {
			t.Errorf("the deployment cannot be read back: %v", err)
		}
		for _, e := range fitted.Estimates {
			if i := e.Interval; i != nil && !(i[0] <= e.Value && e.Value <= i[1] && i[1] < math.Inf(1)) {
				t.Errorf("%s is %v in %v", e.Key, e.Value, e.Interval)
			}
		}
	})
}
