package deploy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// precision is how a checkpoint stores its weights.
type precision int

const (
	unstated precision = iota
	bf16Weights
	fp8Weights
	fp4Weights
	int4Weights
)

// bytes is the size of a parameter. Four bits come with scales, and a few layers stay wider.
func (p precision) bytes() float64 { return [...]float64{2, 2, 1, 0.56, 0.56}[p] }

// teraFLOPS is the compute that a GPU has for such weights. Where it lacks their type, they are widened to bf16. Four
// bits are usually multiplied with activations of eight.
func (p precision) teraFLOPS(g gpu) float64 {
	if p == fp8Weights && g.fp8 > 0 || p == fp4Weights && g.fp4 > 0 {
		return g.fp8
	}
	return g.bf16
}

// precisionIn goes by the words of a name.
func precisionIn(name string) precision {
	name = strings.ToLower(name)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
	}
	switch {
	case has("fp4"):
		return fp4Weights
	case has("int4", "awq", "gptq", "w4a"):
		return int4Weights
	case has("fp8", "int8", "w8a"):
		return fp8Weights
	}
	return unstated
}

// weights is how large a model is, as far as that is known.
type weights struct {
	parameters float64 // all of them; 0 if unknown
	active     float64 // those that one token passes through
	stored     precision
}

// readWeights counts the parameters of a transformer's matrices, which is within a tenth for the usual families. It
// peeks at keys, so that it neither refuses a file nor hides a key from the reader of the cache's layout.
func readWeights(file, model configKeys, layers int) weights {
	number := func(keys ...string) (n float64) {
		for _, key := range keys {
			value, _ := model.values[key].(float64)
			n = cmp.Or(n, min(max(value, 0), maxDimension))
		}
		return n
	}
	const gatedMatrices, usualWidening = 3, 8.0 / 3
	hidden, heads := number("hidden_size", "n_embd", "d_model"), max(number("num_attention_heads", "n_head"), 1)
	headDim := cmp.Or(number("head_dim", "v_head_dim"), hidden/heads)
	attention := 2 * hidden * headDim * (heads + cmp.Or(number("num_key_value_heads"), heads))
	if number("kv_lora_rank") > 0 { // its other matrices are of low rank, and together about half the output's
		attention = 1.5 * hidden * headDim * heads
	}
	dense := cmp.Or(number("intermediate_size", "ffn_hidden_size"), usualWidening*hidden)
	count := func(routed float64) float64 {
		width := dense * float64(layers)
		if routed > 0 {
			denseLayers := min(number("first_k_dense_replace"), float64(layers))
			sparse := (routed + number("n_shared_experts")) * cmp.Or(number("moe_intermediate_size"), dense)
			width = dense*denseLayers + sparse*(float64(layers)-denseLayers)
		}
		return attention*float64(layers) + gatedMatrices*hidden*width + hidden*number("vocab_size")
	}
	experts := number("n_routed_experts", "num_experts", "num_local_experts")
	return weights{
		parameters: count(experts) + hidden*number("vocab_size"), // of the embeddings, a token reads only its own
		active:     count(min(cmp.Or(number("num_experts_per_tok", "experts_per_token"), experts), experts)),
		stored:     cmp.Or(quantizedTo(file), quantizedTo(model)),
	}
}

func quantizedTo(c configKeys) precision {
	quantization, _ := c.values["quantization_config"].(map[string]any)
	if bits, stated := quantization["bits"].(float64); stated {
		return precisionIn(fmt.Sprint("int", bits))
	}
	return precisionIn(fmt.Sprintln(quantization["quant_method"], quantization["quant_algo"], quantization["format"]))
}

// weighed is the size in bytes of the model that d has measured, or 0 if that is unknown, and its precision. Where
// nothing states that, it is the widest that the server could have held, and have read in one step.
func (d *Deployment) weighed() (bytes float64, p precision) {
	g, known := findGPU(d.GPU)
	gpus, left := d.prefillSide().modelGPUs(), g.usableBytes()-d.poolBytes()
	a, _ := d.architecture()
	w, stated := a.weights, d.WeightsGB*gigabyte
	p = cmp.Or(precisionIn(d.modelName()), w.stored, bf16Weights)
	if w.parameters == 0 {
		if known && stated == 0 && d.poolBytes() > 0 { // an engine gives its pool what the weights leave
			stated = max(left, 0) * gpus
		}
		return stated, p
	}
	step := d.Decode.Step + d.Decode.PerRootRequest
	possible := func(p precision) bool {
		const roughly, leeway = 1.3, 0.08 // an operator may give the engine more of the memory than is usual
		if stated > 0 {
			return w.parameters*p.bytes() <= roughly*stated
		}
		fits := w.parameters*p.bytes()/gpus <= left+leeway*g.usableBytes()
		readIn := w.active * p.bytes() / gpus / (g.bandwidthGBps * gigabyte)
		return !known || fits && (step == 0 || readIn <= step.Seconds())
	}
	if p == bf16Weights && !possible(p) {
		p = fp8Weights
	}
	if p == fp8Weights && !possible(p) {
		p = int4Weights
	}
	return cmp.Or(stated, w.parameters*p.bytes()), p
}

// modelName is Model without its folders, whose names say nothing of the checkpoint.
func (d *Deployment) modelName() string {
	name := strings.TrimSuffix(strings.TrimSuffix(d.Model, "config.json"), "/")
	return name[strings.LastIndexByte(name, '/')+1:]
}
