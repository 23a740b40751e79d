package deploy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Bytes of a parameter, the widest first. Four bits come with scales, and a few layers stay wider.
const (
	fullWeight    = 2.0
	halfWeight    = 1.0
	quarterWeight = 0.56
)

// weights is how large a model is, as far as that is known.
type weights struct {
	parameters float64 // all of them; 0 if unknown
	active     float64 // those that one token passes through
	bytesEach  float64 // as the checkpoint stores them; 0 if it does not say
}

var (
	fourBits  = regexp.MustCompile(`(?i)fp4|int4|awq|gptq|w4a`)
	eightBits = regexp.MustCompile(`(?i)fp8|int8|w8a`)
)

// bytesIn is the size of a parameter by the words of a name, or 0.
func bytesIn(name string) float64 {
	switch {
	case fourBits.MatchString(name):
		return quarterWeight
	case eightBits.MatchString(name):
		return halfWeight
	}
	return 0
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
		bytesEach:  cmp.Or(quantizedBytes(file), quantizedBytes(model)),
	}
}

func quantizedBytes(c configKeys) float64 {
	const bitsOfAByte = 8
	quantization, _ := c.values["quantization_config"].(map[string]any)
	if bits, _ := quantization["bits"].(float64); bits > 0 {
		return min(max(bits/bitsOfAByte, quarterWeight), fullWeight)
	}
	var words []string
	for _, key := range []string{"quant_method", "quant_algo", "format"} {
		word, _ := quantization[key].(string)
		words = append(words, word)
	}
	return bytesIn(strings.Join(words, " "))
}

// weightBytes is the size of the model that d has measured, or 0 if that is unknown. Where nothing says how it is
// quantized, it is in the widest type that the server could have held, and have read in one step.
func (d *Deployment) weightBytes() float64 {
	if d.WeightsGB > 0 {
		return d.WeightsGB * gigabyte
	}
	g, known := findGPU(d.GPU)
	gpus, left := d.prefillSide().modelGPUs(), g.usableBytes()-d.poolBytes()
	a, err := d.architecture()
	if err != nil || a.weights.parameters == 0 {
		if known && d.poolBytes() > 0 { // an engine gives its pool what the weights leave
			return max(left, 0) * gpus
		}
		return 0
	}
	widest := cmp.Or(bytesIn(d.modelName()), a.weights.bytesEach, fullWeight)
	step := d.Costs()
	possible := func(bytes float64) bool {
		const leeway = 1.08 // an operator may give the engine more of the memory than is usual
		fits := a.weights.parameters*bytes/gpus <= left+(leeway-1)*g.usableBytes()
		readIn := a.weights.active * bytes / gpus / (g.bandwidthGBps * gigabyte)
		return bytes <= widest && (!known || fits && (step.Step == 0 || readIn <= step.Step+step.StepRoot))
	}
	types := []float64{fullWeight, halfWeight}
	if i := slices.IndexFunc(types, possible); i >= 0 {
		return a.weights.parameters * types[i]
	}
	return a.weights.parameters * quarterWeight
}

// modelName is Model without its folders, whose names say nothing of the checkpoint.
func (d *Deployment) modelName() string {
	name := strings.TrimSuffix(strings.TrimSuffix(d.Model, "config.json"), "/")
	return name[strings.LastIndexByte(name, '/')+1:]
}
