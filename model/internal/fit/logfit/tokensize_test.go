package logfit_test

import (
	"testing"

	"github.com/spillway-llm/spillway/internal/warn"
)

// modelOf writes the config of a model with so many layers, each of 8 KV heads of 128.
func modelOf(t *testing.T, layers string) string {
	t.Helper()
	return "model=" + writeFile(t, "config.json", `{"model_type": "llama", "num_hidden_layers": `+layers+
		`, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096, "torch_dtype": "bfloat16"}`)
}

func TestATokenTakesItsShareOfEveryPool(t *testing.T) {
	t.Parallel()
	draft := sample(t, "draft-pool")
	for name, c := range map[string]struct {
		text  string
		sets  []string
		bytes float64
	}{
		"a draft's":         {draft, nil, 66_560},
		"on every rank":     {replace(draft, `(?m)^(.*)TP0(\] KV.*)$`, "${1}TP0$2\n${1}TP1$2"), nil, 66_560},
		"of unnamed ranks":  {asDynamo(replace(draft, `(?m)^.*\] KV.*\n`, "$0$0")), nil, 66_560},
		"a window's":        {sample(t, "window-ratio"), nil, 66_560},
		"against the model": {sample(t, "window-ratio"), []string{modelOf(t, "200")}, 66_560},
		"Mamba's":           {sample(t, "mamba"), nil, 80e9 / 642_000},
		"Mamba's, on top":   {sample(t, "mamba"), []string{"engine_version=0.5.10"}, 65_536},
		"given":             {draft, []string{"kv.bytes_per_token=1000"}, 1000},
	} {
		wantNear(t, name, mustFit(t, c.text, c.sets...).Deployment.KV.BytesPerToken, c.bytes, 0.002)
	}
}

func TestAModelThatAgreesKeepsTheSize(t *testing.T) {
	t.Parallel()
	wantKeys(t, mustFit(t, sample(t, "draft-pool"), modelOf(t, "65")).Deployment, "kv.bytes_per_token=0")
}

func TestASizeIsNotDroppedUnsaid(t *testing.T) {
	t.Parallel()
	f := mustFit(t, replace(sample(t, "window-ratio"), `(?m)^.*#tokens: 131072.*\n`, ""))
	if f.Deployment.KV.BytesPerToken != 0 || !warned(f, warn.NoTokenSize) {
		t.Errorf("%g bytes, and warnings %v", f.Deployment.KV.BytesPerToken, f.Warnings)
	}
}

func TestAFullMambaPoolIsNamed(t *testing.T) {
	t.Parallel()
	f := mustFit(t, sample(t, "mamba"))
	wantNotes(t, f, "Mamba states peaked at 98%")
	if !warned(f, warn.OtherPoolFull) {
		t.Errorf("warnings %v", f.Warnings)
	}
}
