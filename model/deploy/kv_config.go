package deploy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/textfile"
)

const (
	maxConfigBytes = 16 << 20 // quantized checkpoints list every tensor
	maxLayers      = 4096
)

func readArchitecture(path string) (architecture, error) {
	f, err := textfile.Open(path)
	if err != nil {
		return architecture{}, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxConfigBytes+1))
	if err != nil {
		return architecture{}, fmt.Errorf("%s: %w", path, err)
	}
	a, err := parseArchitecture(data)
	if err != nil {
		const fix = "set kv.bytes_per_token from the server's log, or check that this is the model's own config.json"
		return architecture{}, fmt.Errorf("%s: %w; %s", path, err, fix)
	}
	return a, nil
}

// parseArchitecture reads a Hugging Face config.json, and refuses one whose cache it cannot size.
func parseArchitecture(data []byte) (architecture, error) {
	file, err := decodeConfig(data)
	if err != nil {
		return architecture{}, err
	}
	c, family := languageModel(file)
	a := architecture{
		family: family, hidden: c.number("hidden_size", "n_embd", "d_model"),
		fp8KV: declaresFP8KV(file) || declaresFP8KV(c),
	}
	count := layerCount(c)
	a.weights = readWeights(file, c, count)
	switch {
	case *c.err != nil:
	case isLongCat(file):
		file.failf("LongCat has two caches in each layer, which are not sized")
	case c.has("compress_ratios"):
		a.readCompressed(c, count)
	default:
		a.readLayers(c, count)
	}
	// Granite's dense models keep the keys of its Mamba layers.
	c.refuseUnread(count, a.hasState() || family == "granitemoehybrid")
	return a, *c.err
}

// pythonNumbers are what Python writes for floats that JSON lacks. No size is one of them.
var pythonNumbers = strings.NewReplacer("-Infinity", "null", "Infinity", "null", "NaN", "null")

func decodeConfig(data []byte) (configKeys, error) {
	if len(data) > maxConfigBytes {
		return configKeys{}, fmt.Errorf("larger than %d MiB", maxConfigBytes>>20)
	}
	data = []byte(pythonNumbers.Replace(string(data)))
	c := configKeys{read: map[string]bool{}, err: new(error)}
	err := json.Unmarshal(data, &c.values)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return c, fmt.Errorf("not a JSON object: line %d: %w", line, err)
	}
	if err != nil {
		return c, errors.New("not a JSON object")
	}
	return c, nil
}

// declaresFP8KV reports whether a quantized checkpoint asks for fp8 KV in a way that both engines follow.
func declaresFP8KV(c configKeys) bool {
	quantization := c.object("quantization_config")
	scheme, _ := quantization.take("kv_cache_scheme").(map[string]any)
	if scheme == nil {
		return quantization.take("kv_cache_quant_algo") == "FP8"
	}
	const fp8Bits = 8.0
	perTensor := scheme["strategy"] == nil || scheme["strategy"] == "tensor"
	plainScales := perTensor && isOff(scheme["dynamic"]) && scheme["symmetric"] != false
	return scheme["type"] == "float" && scheme["num_bits"] == fp8Bits && plainScales
}

func layerCount(c configKeys) int {
	count := cmp.Or(c.number(layerCountKeys...), len(c.list("layers_block_type")))
	switch {
	case count == 0:
		c.failf("num_hidden_layers is missing")
	case count > maxLayers:
		c.failf("num_hidden_layers is %d, which is not a plausible dimension", count)
	}
	return count
}

func (a *architecture) readCompressed(c configKeys, count int) {
	a.ropeDim, a.indexDim = c.number("qk_rope_head_dim"), c.number("index_head_dim")
	ratios, headDim := c.numbers("compress_ratios"), c.number("head_dim")
	if len(ratios) < count || headDim <= a.ropeDim {
		c.failf("compress_ratios needs an entry for each layer, and a head_dim above qk_rope_head_dim")
		return
	}
	a.compressRatios, a.layers = ratios[:count], uniformLayers(count, 1, headDim)
	unknown := func(ratio int) bool { return ratio != 0 && ratio != lightCompression && ratio != heavyCompression }
	if slices.ContainsFunc(ratios, unknown) {
		c.failf("compress_ratios has a ratio other than 0, 4 and 128")
	}
	c.skip("num_key_value_heads", "index_topk", "layer_types", "compress_rates")
}

func (a *architecture) readLayers(c configKeys, count int) {
	a.layers = make([]layer, count)
	for i, kind := range layerKinds(c, count) {
		a.layers[i].kind = kind
	}
	c.skip("cross_attention_layers") // Llama 3.2 Vision: they have room in the pool like any other layer
	a.stateBesideKV = a.family == "falcon_h1"
	for i := max(count-c.number("num_kv_shared_layers"), 0); i < count; i++ {
		a.layers[i].sharedKV = true
	}
	if rank := c.number("kv_lora_rank"); !c.denies("use_mla") && rank > 0 {
		a.readLatent(c, rank)
	} else {
		a.readHeads(c)
	}
	indexed := func(name any) bool { return name == sparseName || name == indexedName }
	if a.indexDim == 0 && slices.ContainsFunc(c.list("layer_types"), indexed) {
		c.failf("layer_types has layers with an indexer, whose size needs kv_lora_rank and index_head_dim")
	}
	if !slices.ContainsFunc(a.layers, func(l layer) bool { return l.attends() && !l.sharedKV }) {
		c.failf("num_hidden_layers counts no layer with KV of its own, so a token has no size")
	}
}

// readLatent is for MLA, whose heads do not bear on its size.
func (a *architecture) readLatent(c configKeys, rank int) {
	a.latentRank, a.ropeDim, a.indexDim = rank, c.number("qk_rope_head_dim"), c.number("index_head_dim")
	c.skip("num_key_value_heads", "head_dim", "v_head_dim", "qk_head_dim", "q_head_dim", "qk_nope_head_dim",
		"mla_use_nope", "mla_use_output_gate")
	if !c.has("qk_rope_head_dim") {
		c.failf("qk_rope_head_dim is missing")
	}
	if a.indexDim > 0 {
		a.bf16KV = c.denies("dsa_fp8_kv_cache") || !isOff(c.take("learnable_sink"))
		c.skip("index_topk")
		for i, shared := range sharedIndexers(c, len(a.layers)) {
			a.layers[i].sharedIndexer = shared
		}
	}
}

// sharedIndexers says of each layer whether it uses the tokens that an earlier layer's indexer chose.
func sharedIndexers(c configKeys, count int) []bool {
	const usualOffset = 2 // in both engines
	offset := cmp.Or(c.number("index_skip_topk_offset"), usualOffset)
	period := max(c.number("index_topk_freq"), 1)
	meanings := map[any]bool{"full": false, "shared": true, "F": false, "S": true}
	for _, key := range []string{"indexer_types", "index_topk_pattern"} {
		if c.has(key) {
			c.skip("index_topk_pattern")
			return perLayer(c, key, count, meanings)
		}
	}
	return eachLayer(count, func(i int) bool { return max(i-offset+1, 0)%period != 0 })
}
