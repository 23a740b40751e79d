package fit

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/ctxtest"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	plainCosts = "prefill.tokens_per_s=8000 decode.step=10ms "
	// knownPasses saves most of the search, where that is not what is tested.
	knownPasses = " prefill.chunk_tokens=2048 prefill.max_requests=0 prefill.attention_tokens=0 overlap=false "

	mixedLoad = `streams: [{arrivals: {type: poisson, rate: 5, duration: 30s},
  prompt_tokens: {dist: uniform, min: 500, max: 4000}, output_tokens: {dist: uniform, min: 20, max: 200}}]`
	sharedLoad = `streams: [{arrivals: {type: poisson, rate: 1, duration: 200s},
  prefix: {groups: 40, tokens: 2000}, prompt_tokens: 200, output_tokens: 4}]`
	longOutputs = `streams: [{arrivals: {type: poisson, rate: 2, duration: 60s},
  prompt_tokens: {dist: uniform, min: 200, max: 1000}, output_tokens: {dist: uniform, min: 500, max: 2000}}]`
	twoPriorities = `streams: [
  {name: low, arrivals: {type: poisson, rate: 4, duration: 30s},
    prompt_tokens: {dist: uniform, min: 500, max: 4000}, output_tokens: 5},
  {name: high, priority: 1, arrivals: {type: poisson, rate: 2.5, duration: 30s},
    prompt_tokens: {dist: uniform, min: 500, max: 4000}, output_tokens: 5}]`
)

// within is a key's right value, and the share by which a fit may miss it.
type within struct {
	key              string
	value, tolerance float64
}

// wantKeys takes times in seconds, true for 1, and a key that is left out for 0.
func wantKeys(t *testing.T, d *deploy.Deployment, keys ...within) {
	t.Helper()
	for _, want := range keys {
		value := gjson.GetBytes(config.JSON(d), want.key)
		got := value.Float()
		if span, err := time.ParseDuration(value.String()); err == nil {
			got = span.Seconds()
		}
		if !(math.Abs(got-want.value) <= want.tolerance*want.value) {
			t.Errorf("%s is %g, want %g within %g%%:\n%s", want.key, got, want.value, 100*want.tolerance, d.YAML("."))
		}
	}
}

func TestFitFindsStructure(t *testing.T) {
	for name, c := range map[string]struct {
		truth, known, load string
		want               []within
	}{
		"slots": {
			truth: "engine=vllm max_running_requests=3", load: mixedLoad,
			want: []within{{"max_running_requests", 3, 0}},
		},
		"KV": {
			truth: "engine=vllm kv.device_tokens=12000", load: mixedLoad,
			want: []within{{"kv.device_tokens", 12000, 0.03}},
		},
		"output reserve": {
			truth: "engine=generic kv.output_reserve=50%", known: "kv.device_tokens=16000", load: longOutputs,
			want: []within{{"kv.output_reserve", 0.5, 0}},
		},
		"a least pass": {
			truth: "engine=vllm prefill.min_pass=150ms", known: knownPasses,
			load: strings.Replace(mixedLoad, "rate: 5", "rate: 1.5", 1),
			want: []within{{"prefill.min_pass", 0.15, 0.05}},
		},
		"token limit": {
			truth: "engine=vllm max_queued_tokens=20000", load: mixedLoad,
			want: []within{{"max_queued_tokens", 20000, 0.02}},
		},
		"no queue limit of its own": {
			truth: "engine=llama.cpp router.max_concurrent_requests=9", load: mixedLoad,
			known: "max_running_requests=4" + knownPasses,
			want:  []within{{"router.max_concurrent_requests", 9, 0}, {"max_queued_requests", 0, 0}},
		},
		"displacement": {
			truth: "engine=sglang priority_scheduling=true max_queued_requests=12",
			known: knownPasses, load: twoPriorities,
			want: []within{{"priority_scheduling", 1, 0}, {"max_queued_requests", 12, 0}},
		},
		"priorities ignored": {
			truth: "engine=sglang max_queued_requests=12", known: knownPasses, load: twoPriorities,
			want: []within{{"priority_scheduling", 0, 0}, {"max_queued_requests", 12, 0}},
		},
		"replies that may stop early": {
			truth: "engine=sglang", known: "kv.device_tokens=16000" + knownPasses,
			load: strings.Replace(mixedLoad, "}}]", "}, output_limit: 4000}]", 1),
			want: []within{{"decode.step", 0.01, 0.02}, {"kv.output_reserve", 0, 0}, {"max_running_requests", 0, 0}},
		},
		"speculation": {
			truth: "engine=sglang", known: "speculation.accept_length=2.5" + knownPasses, load: mixedLoad,
			want: []within{{"decode.step", 0.01, 0.02}},
		},
		"waiting time-out": {
			truth: "engine=sglang prefill.chunk_tokens=1024 waiting_timeout=2s", load: mixedLoad,
			want: []within{{"waiting_timeout", 2, 0.1}, {"max_queued_requests", 0, 0}},
		},
		"queue limit beside a time-out": {
			truth: "engine=sglang waiting_timeout=2s max_queued_requests=9", known: knownPasses, load: mixedLoad,
			want: []within{{"waiting_timeout", 2, 0.1}, {"max_queued_requests", 9, 0}},
		},
		"GPU cache": {
			truth: "engine=vllm kv.device_tokens=40000", load: sharedLoad,
			want: []within{{"kv.device_tokens", 40000, 0.05}},
		},
		"host cache": {
			truth: "engine=vllm hicache.tokens=50000 hicache.load_tokens_per_s=60000",
			known: "kv.device_tokens=15000", load: sharedLoad,
			want: []within{{"hicache.tokens", 50000, 0.05}, {"hicache.load_tokens_per_s", 60000, 0.1}},
		},
		"no cache": {
			truth: "engine=vllm kv.no_prefix_cache=true", load: sharedLoad,
			want: []within{{"kv.no_prefix_cache", 1, 0}},
		},
		"abandoned work": {
			truth: "engine=sglang abort_poll=4s", load: "client: {timeout: 5s}\n" + mixedLoad,
			want: []within{{"abort_poll", 4, 0}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			run := measure(t, mustScenario(t, "%s", c.load), mustDeployment(t, plainCosts+c.truth+" "+c.known), 1)
			f := mustFit(t, mustDeployment(t, c.known), run)
			wantKeys(t, f.Deployment, append(c.want, within{"prefill.tokens_per_s", 8000, 0.02})...)
			if warned(f.Warnings, warn.UnclearLimit) {
				t.Errorf("warnings %v", f.Warnings)
			}
		})
	}
}

// From outside, only the sum of the processes' backlogs can be seen.
func TestFitSharesATokenLimitAmongAPIProcesses(t *testing.T) {
	const known = plainCosts + knownPasses + "engine=vllm dp=2 max_running_requests=0 kv.device_tokens=0 "
	load := mustScenario(t, "%s", strings.Replace(mixedLoad, "rate: 5", "rate: 10", 1))
	run := measure(t, load, mustDeployment(t, known+"max_queued_tokens=20000"), 1)
	wantKeys(t, mustFit(t, mustDeployment(t, known), run).Deployment, within{"max_queued_tokens", 20000, 0.1})
}

func TestFitChecksADefaultHostCache(t *testing.T) {
	const (
		server = plainCosts + knownPasses + "engine=llama.cpp max_running_requests=4 kv.device_tokens=15000 "
		sized  = "kv.bytes_per_token=172000 " // its default of 8 GiB holds about 50,000 tokens
	)
	for name, c := range map[string]struct {
		truth, known string
		hostTokens   float64
	}{
		"on":                     {sized, sized, 50_000},
		"turned off":             {sized + "hicache.size_gb=0", sized, 0},
		"tokens of unknown size": {sized, "", 50_000},
	} {
		run := measure(t, mustScenario(t, sharedLoad), mustDeployment(t, server+c.truth), 1)
		d := mustFit(t, mustDeployment(t, server+c.known), run).Deployment
		if got, err := d.HostTokens(); err != nil || math.Abs(float64(got)-c.hostTokens) > 0.05*c.hostTokens {
			t.Errorf("%s: the host holds %d tokens (%v):\n%s", name, got, err, d.YAML("."))
		}
	}
}

func TestFitInventsNothing(t *testing.T) {
	s := mustScenario(t, `streams: [{arrivals: {type: constant, rate: 0.2, duration: 150s},
  prompt_tokens: 4000, output_tokens: 1}]`)
	f := mustFit(t, nil, measure(t, s, mustDeployment(t, plainCosts+"engine=vllm max_queued_requests=8"), 1))
	wantKeys(t, f.Deployment, within{"prefill.tokens_per_s", 8000, 0.01}, within{key: "prefill.attention_tokens"},
		within{key: "max_queued_requests"}, within{key: "max_running_requests"}, within{key: "kv.device_tokens"})
	if f.Deployment.Decode != (deploy.Decode{}) {
		t.Errorf("decode is %+v", f.Deployment.Decode)
	}
	for _, code := range []warn.Code{warn.NoRejections, warn.OnePromptLength, warn.NoCacheHits, warn.NoDecode} {
		if !warned(f.Warnings, code) {
			t.Errorf("no warning %s in %v", code, f.Warnings)
		}
	}
}

func TestFitWarnsWhenItGuessesTheChunk(t *testing.T) {
	s := mustScenario(t, `streams: [{arrivals: {size: 10}, prompt_tokens: 4000, output_tokens: 1}]`)
	run := measure(t, s, mustDeployment(t, plainCosts+"engine=vllm"), 1)
	for known, want := range map[string]bool{"engine=vllm": true, "engine=vllm prefill.chunk_tokens=2048": false} {
		if f := mustFit(t, mustDeployment(t, known), run); warned(f.Warnings, warn.ChunkGuessed) != want {
			t.Errorf("with %s: %v", known, f.Warnings)
		}
	}
}

func TestPoorFitIsCalledPoor(t *testing.T) {
	rng, run := rand.New(rand.NewPCG(1, 1)), &record.Run{}
	for i := range 60 {
		ttft := time.Duration(1e9 * math.Exp(rng.NormFloat64()))
		run.Requests = append(run.Requests, record.Request{
			Seq: i, Sent: time.Duration(i) * time.Minute, TTFT: ttft, E2E: ttft,
			PromptTokens: 500 + rng.IntN(4000), OutputTokens: 1,
		})
	}
	f := mustFit(t, nil, run)
	p, err := sim.Predict(t.Context(), mustScenario(t, mixedLoad), f.Deployment, sim.PredictOptions{Replications: 1})
	if err != nil || !warned(f.Warnings, warn.PoorFit) || !warned(p.Warnings, warn.PoorFit) {
		t.Errorf("error %v, quality %s, warnings %v", err, f.Deployment.Fit.Quality, f.Warnings)
	}
}

// oneRequest is a run on a server that prefills 1,000 tokens a second and takes 100 ms a step.
func oneRequest(server record.Server) *record.Run {
	run := &record.Run{Meta: record.Meta{Server: server}}
	run.Requests = []record.Request{{TTFT: time.Second, E2E: 2 * time.Second, PromptTokens: 1000, OutputTokens: 11}}
	return run
}

func TestFitOfTinyAndEmptyRuns(t *testing.T) {
	f := mustFit(t, nil, oneRequest(record.Server{}), &record.Run{})
	wantKeys(t, f.Deployment, within{"prefill.tokens_per_s", 1000, 0.01}, within{"decode.step", 0.1, 0.01})
	if !warned(f.Warnings, warn.FewRequests) {
		t.Errorf("warnings %v", f.Warnings)
	}
	refused := &record.Run{Requests: []record.Request{{Outcome: record.Rejected, PromptTokens: 10}}}
	_, err := Fit(t.Context(), Input{Runs: []*record.Run{refused}})
	if err == nil || !strings.Contains(err.Error(), "nothing to fit") {
		t.Errorf("a run of rejections gave %v", err)
	}
}

func TestFitWarnsOfAHiddenPrefix(t *testing.T) {
	s := mustScenario(t, `streams: [{arrivals: {type: poisson, rate: 2, duration: 40s},
  prefix: {groups: 1, tokens: 3000}, prompt_tokens: {dist: uniform, min: 200, max: 4000}, output_tokens: 1}]`)
	run := measure(t, s, mustDeployment(t, plainCosts+"engine=vllm"), 1)
	run.Kind = record.Imported
	for i := range run.Requests {
		run.Requests[i].Prompt, run.Requests[i].CachedTokens = nil, -1
	}
	if f := mustFit(t, nil, run); !warned(f.Warnings, warn.HiddenPrefix) || f.Deployment.Prefill.TokensPerS > 1e6 {
		t.Errorf("fitted:\n%s%v", f.Deployment.YAML("."), f.Warnings)
	}
}

// Replays that were cut short leave nonsense, which no stage may trip on or return.
func TestFitStopsAtAnyStage(t *testing.T) {
	s := mustScenario(t, `streams: [{arrivals: {type: poisson, rate: 9, duration: 3s}, prefix: {groups: 4, tokens: 500},
  prompt_tokens: {dist: uniform, min: 500, max: 4000}, output_tokens: 5}]`)
	truth := mustDeployment(t, plainCosts+knownPasses+"engine=sglang max_queued_requests=4 fit.drift=5%")
	run := measure(t, s, truth, 1)
	known := mustDeployment(t, knownPasses+"kv.device_tokens=100000 max_running_requests=0")
	for name, work := range map[string]func(context.Context) error{
		"Fit": func(ctx context.Context) error {
			_, err := Fit(ctx, Input{Runs: []*record.Run{run}, Known: known})
			return err
		},
		"PrefillRate": func(ctx context.Context) error {
			_, _, err := PrefillRate(ctx, run)
			return err
		},
	} {
		whole := ctxtest.NewFuse(t.Context(), math.MaxInt64)
		if err := work(whole); err != nil {
			t.Fatal(err)
		}
		looks := whole.Looks()
		// The first and last stages are short, so the tries are densest there.
		for n := int64(1); n < looks; n *= 4 {
			for _, at := range []int64{n - 1, looks - n} {
				if err := work(ctxtest.NewFuse(t.Context(), at)); !errors.Is(err, context.Canceled) {
					t.Errorf("%s, stopped at look %d of %d, gave %v", name, at, looks, err)
				}
			}
		}
	}
}
