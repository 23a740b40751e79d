package deploy

import (
	"maps"
	"path"
	"slices"
	"strings"
)

var (
	llama70B = architecture{
		layers: uniformLayers(80, 8, 128), parameters: 68e9, weights: weights{70.6e9, 69.5e9, unstated},
	}
	deepSeekV3 = architecture{
		layers: make([]layer, 61), latentRank: 512, ropeDim: 64, parameters: 35e9,
		weights: weights{671e9, 37e9, fp8Weights},
	}
	gptOSSHeads = heads{count: 8, key: 64, value: 64}
)

// presets holds the shapes of well-known models.
var presets = map[string]architecture{
	"llama-3.1-8b":    {layers: uniformLayers(32, 8, 128), parameters: 6.9e9, weights: weights{8e9, 7.5e9, unstated}},
	"llama-3.1-70b":   llama70B,
	"llama-3.3-70b":   llama70B,
	"qwen3-32b":       {layers: uniformLayers(64, 8, 128), parameters: 31e9, weights: weights{32.8e9, 32e9, unstated}},
	"qwen3-235b-a22b": {layers: uniformLayers(94, 4, 128), parameters: 20e9, weights: weights{235e9, 22e9, unstated}},
	"deepseek-v3":     deepSeekV3,
	"deepseek-v3.1":   deepSeekV3,
	"deepseek-r1":     deepSeekV3,
	"deepseek-v3.2": {
		layers: make([]layer, 61), latentRank: 512, ropeDim: 64, indexDim: 128, parameters: 35e9,
		weights: deepSeekV3.weights,
	},
	"deepseek-v4-flash": {
		layers: uniformLayers(43, 1, 512), ropeDim: 64, indexDim: 128, parameters: 11e9,
		compressRatios: slices.Concat([]int{0, 0}, slices.Repeat([]int{4, 128}, 20), []int{4}),
		weights:        weights{284e9, 13e9, fp4Weights},
	},
	"gpt-oss-120b": {
		family: "gpt_oss", parameters: 4.5e9, weights: weights{117e9, 5.1e9, fp4Weights},
		layers: slices.Repeat([]layer{{kind: windowLayer, heads: gptOSSHeads}, {heads: gptOSSHeads}}, 18),
	},
}

// variantWords may follow a model's name without changing its KV layout. A
// closed list keeps DeepSeek-R1-Distill-Qwen from passing for DeepSeek-R1.
var variantWords = []string{
	"instruct", "thinking", "base", "chat", "exp", "terminus",
	"fp8", "bf16", "fp4", "nvfp4", "awq", "gptq", "int4", "int8", "dynamic",
}

// findPreset accepts a preset's name or a Hugging Face id such as
// meta-llama/Llama-3.3-70B-Instruct.
func findPreset(name string) (architecture, bool) {
	name = strings.TrimPrefix(path.Base(strings.ToLower(strings.TrimSpace(name))), "meta-")
	for {
		if a, ok := presets[name]; ok {
			return a, true
		}
		i := strings.LastIndexByte(name, '-')
		if i < 0 {
			return architecture{}, false
		}
		word := name[i+1:]
		isDate := len(word) == 4 && strings.Trim(word, "0123456789") == ""
		if !isDate && !slices.Contains(variantWords, word) {
			return architecture{}, false
		}
		name = name[:i]
	}
}

func presetNames() []string { return slices.Sorted(maps.Keys(presets)) }

// IsPreset reports whether a model's KV size is known from its name alone.
func IsPreset(model string) bool {
	_, ok := findPreset(model)
	return ok
}
