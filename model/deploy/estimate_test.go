package deploy

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// measured is Llama 70B in fp8 on two H100s.
func measured(t *testing.T, sets ...string) *Deployment {
	t.Helper()
	d, err := Load("", slices.Concat([]string{
		"model=llama-3.3-70b-fp8", "gpu=h100-sxm", "tp=2", "prefill={tokens_per_s: 12000, overhead: 10ms}",
		"decode={step: 17ms, per_request: 50us, per_1k_tokens: 58us}", "kv.device_tokens=230000", "host.memory_gb=400",
	}, sets)...)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func moved(t *testing.T, d *Deployment, sets ...string) *Deployment {
	t.Helper()
	c, err := d.With(sets...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func within(got, want, share float64) bool { return math.Abs(got/want-1) <= share }

func TestEachCostMovesWithWhatBoundsIt(t *testing.T) {
	d := measured(t)
	// An H200 has the compute of an H100, and 1.43 times its bandwidth. Reading 69.5 GB takes 11.5 ms of the step.
	h200 := moved(t, d, "gpu=h200-sxm")
	if h200.Prefill != d.Prefill || h200.Decode.PerRequest != d.Decode.PerRequest {
		t.Errorf("what compute bounds has moved: %+v", h200.Prefill)
	}
	if step := h200.Decode.Step.Seconds(); !within(step, 0.0055+0.0115/1.433, 0.01) {
		t.Errorf("a step takes %v", h200.Decode.Step)
	}
	// Each GPU gains 88% of 61 GiB, at 163,840 bytes a token.
	if !within(float64(h200.KV.DeviceTokens), 230_000+0.88*61*(1<<30)/163_840, 0.005) {
		t.Errorf("the pool holds %d", h200.KV.DeviceTokens)
	}

	four := moved(t, d, "tp=4")
	if gain := four.Prefill.TokensPerS / d.Prefill.TokensPerS; gain < 1.4 || gain > 1.8 {
		t.Errorf("twice the GPUs prefill %.2f times as fast", gain)
	}
	if four.Decode.Per1KTokens != 29*time.Microsecond || four.Prefill.Overhead != d.Prefill.Overhead {
		t.Errorf("half the KV on each GPU costs %v, and a pass %v", four.Decode.Per1KTokens, four.Prefill.Overhead)
	}
	if !within(float64(four.KV.DeviceTokens), (230_000*163_840+70.6e9/4)/81_920, 0.005) || four.Host.MemoryGB != 400 {
		t.Errorf("the pool holds %d, and the host has %v GB", four.KV.DeviceTokens, four.Host.MemoryGB)
	}
	back := moved(t, four, "tp=2")
	if !within(back.Decode.Step.Seconds(), 0.017, 0.01) || !within(float64(back.KV.DeviceTokens), 230_000, 0.01) {
		t.Errorf("the way back gives a step of %v and a pool of %d", back.Decode.Step, back.KV.DeviceTokens)
	}
}

func TestFourBitFloatsGainMostWhereTheGPUHasThem(t *testing.T) {
	gain := func(model string) float64 {
		d := measured(t, "model="+model)
		return moved(t, d, "gpu=b200-sxm").Prefill.TokensPerS / d.Prefill.TokensPerS
	}
	if floats, integers := gain("gpt-oss-120b"), gain("llama-3.3-70b-awq"); floats < 3 || integers > 2 {
		t.Errorf("fp4 gains %.1f times, and AWQ %.1f", floats, integers)
	}
}

func TestALatentCacheIsNotSplit(t *testing.T) {
	d := measured(t, "model=deepseek-r1", "gpu=b200-sxm", "tp=8")
	if got := moved(t, d, "tp=16").Decode.Per1KTokens; got != d.Decode.Per1KTokens {
		t.Errorf("every rank still reads all of it, yet it takes %v", got)
	}
}

func TestAnEstimateSaysSoAndIsMadeOnce(t *testing.T) {
	d := moved(t, measured(t), "gpu=b200-sxm", "tp=1")
	warnings := d.Warnings()
	if len(warnings) != 1 || warnings[0].Code != "estimated_hardware" ||
		!strings.Contains(warnings[0].Message, "from those on h100-sxm with tp 2") ||
		!strings.HasSuffix(warnings[0].Message, "--set gpu=b200-sxm --set tp=1") {
		t.Errorf("warnings: %v", warnings)
	}
	if d.Host.MemoryGB != 200 || d.Fit.PrefillEstimateError <= moved(t, measured(t), "tp=4").Fit.PrefillEstimateError {
		t.Errorf("the host has %v GB, and the error is %v", d.Host.MemoryGB, d.Fit.PrefillEstimateError)
	}
	path := filepath.Join(t.TempDir(), "d.yaml")
	for _, way := range []struct {
		file *Deployment
		sets []string
	}{{d, nil}, {measured(t), []string{"gpu=b200-sxm", "TP=1"}}} {
		if err := os.WriteFile(path, way.file.YAML(path), 0o600); err != nil {
			t.Fatal(err)
		}
		if read, err := Load(path, way.sets...); err != nil || len(Diff(d, read)) > 0 {
			t.Errorf("with %v: %v, %v", way.sets, err, Diff(d, read))
		}
	}
}

func TestOverridesThatOnlyDescribeAServerEstimateNothing(t *testing.T) {
	for _, test := range []struct{ known, sets []string }{
		{[]string{"gpu=null", "tp=null"}, []string{"gpu=l4", "tp=8"}},
		{nil, []string{"gpu=h100-sxm", "tp=2", "replicas=3", "dp=2"}},
		{nil, []string{"model=deepseek-r1", "tp=1"}},
		{[]string{"prefill=null"}, []string{"tp=1"}},
	} {
		d := measured(t, test.known...)
		if got := moved(t, d, test.sets...); got.Decode != d.Decode || got.KV != d.KV || got.Fit != d.Fit {
			t.Errorf("%v changes %v", test.sets, Diff(d, got))
		}
	}
	got := moved(t, measured(t), "tp=4", "prefill.tokens_per_s=19k", "kv.device_tokens=1M")
	if got.Prefill.TokensPerS != 19_000 || got.KV.DeviceTokens != 1e6 || got.Decode.Step >= 17*time.Millisecond {
		t.Errorf("stated keys must stay, and others move: %s", got.YAML("."))
	}
}

func TestTheDecodeSideMovesByItself(t *testing.T) {
	d := measured(t, "mode=pd")
	got, whole := moved(t, d, "decode.tp=4"), moved(t, d, "tp=4")
	if got.Prefill != d.Prefill || got.KV != d.KV || got.Decode.Step != whole.Decode.Step ||
		got.Decode.DeviceTokens != whole.KV.DeviceTokens {
		t.Errorf("it changes %v", Diff(d, got))
	}
}

func TestWeightsMustFit(t *testing.T) {
	for _, test := range []struct {
		name        string
		known, sets []string
		fits        bool
	}{
		{"bf16 on one H100", []string{"model=llama-3.3-70b", "tp=4", "kv=null"}, []string{"tp=1"}, false},
		{"fp8 on one H200", nil, []string{"gpu=h200-sxm", "tp=1"}, true},
		{"fp8 on two L4s", nil, []string{"gpu=l4"}, false},
		{"a pool that only fp8 leaves", []string{"model=llama-3.3-70b"}, []string{"gpu=h200-sxm", "tp=1"}, true},
		{
			"a step too short to read bf16",
			[]string{"model=llama-3.3-70b", "gpu=h200-sxm", "kv=null", "decode.step=12ms"},
			[]string{"tp=1"}, true,
		},
		{"stated weights", []string{"model=null", "weights_gb=160", "tp=4"}, []string{"tp=2"}, false},
		{"the pool of an unknown GPU", []string{"model=llama-3.3-70b", "gpu=null", "tp=4"}, []string{"tp=1"}, false},
	} {
		if _, err := measured(t, test.known...).With(test.sets...); errors.Is(err, ErrDoesNotFit) == test.fits {
			t.Errorf("%s: %v", test.name, err)
		}
	}
	unknown := measured(t, "model=null")
	if !moved(t, unknown, "tp=1").MayNotFit(unknown) || moved(t, unknown, "tp=4").MayNotFit(unknown) {
		t.Error("weights of unknown size are sure to fit only in more memory")
	}
}

func TestWeightsOfAConfig(t *testing.T) {
	for name, test := range map[string]struct {
		config string
		want   weights // as the makers publish them
	}{
		"Llama 3.1 70B": {
			`{"hidden_size":8192,"num_hidden_layers":80,"num_attention_heads":64,"num_key_value_heads":8,
			"intermediate_size":28672,"vocab_size":128256}`, weights{70.6e9, 69.5e9, unstated},
		},
		"Qwen3 235B in AWQ": {
			`{"hidden_size":4096,"num_hidden_layers":94,"num_attention_heads":64,"num_key_value_heads":4,"head_dim":128,
			"intermediate_size":12288,"moe_intermediate_size":1536,"num_experts":128,"num_experts_per_tok":8,
			"vocab_size":151936,"quantization_config":{"bits":4}}`, weights{235e9, 22e9, int4Weights},
		},
		"DeepSeek V3": {
			`{"hidden_size":7168,"num_hidden_layers":61,"num_attention_heads":128,"kv_lora_rank":512,"v_head_dim":128,
			"qk_rope_head_dim":64,"intermediate_size":18432,"moe_intermediate_size":2048,"n_routed_experts":256,
			"n_shared_experts":1,"num_experts_per_tok":8,"first_k_dense_replace":3,"vocab_size":129280,
			"quantization_config":{"quant_method":"fp8"}}`, weights{671e9, 37e9, fp8Weights},
		},
	} {
		a, err := parseArchitecture([]byte(test.config))
		if got := a.weights; err != nil || !within(got.parameters, test.want.parameters, 0.02) ||
			!within(got.active, test.want.active, 0.05) || got.stored != test.want.stored {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}
