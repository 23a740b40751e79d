package deploy

import (
	"cmp"
	"slices"
)

// architecture is what a model caches for a token, whichever engine runs it.
type architecture struct {
	family string // model_type, without _text
	layers []layer
	hidden int

	// latentRank is above 0 for MLA, whose layers cache a latent and ropeDim values in place of heads.
	latentRank, ropeDim int
	indexDim            int   // of a sparse-attention indexer's keys
	compressRatios      []int // of DeepSeek-V4, for each layer

	stateBesideKV bool // each attention layer has a Mamba part too
	fp8KV         bool // the checkpoint asks for fp8 KV
	bf16KV        bool // its sparse attention cannot run on fp8 KV

	parameters float64 // active ones outside the embeddings, rounded down; known of presets only
	weights    weights
}

type layerKind int

const (
	fullLayer   layerKind = iota
	windowLayer           // attends to recent tokens only
	stateLayer            // Mamba, linear attention or convolution: one state for a sequence, and no KV
	emptyLayer            // caches nothing
)

func (k layerKind) attends() bool { return k == fullLayer || k == windowLayer }

type layer struct {
	kind  layerKind
	heads heads
	// It uses the KV, or the indexer, of an earlier layer.
	sharedKV, sharedIndexer bool
}

func (l layer) attends() bool { return l.kind.attends() }

// heads are a layer's KV heads, and the values in each one's key and value.
type heads struct{ count, key, value int }

func uniformLayers(count, kvHeads, headDim int) []layer {
	return slices.Repeat([]layer{{heads: heads{kvHeads, headDim, headDim}}}, count)
}

func (a architecture) has(kind layerKind) bool {
	return slices.ContainsFunc(a.layers, func(l layer) bool { return l.kind == kind })
}

func (a architecture) hasState() bool { return a.stateBesideKV || a.has(stateLayer) }

// leastLayerMatrices is a floor on a layer's active parameters, in squares of the hidden
// size. Attention alone has about as many, and whole layers have 5 to 16.
const leastLayerMatrices = 4

// activeParameters is a lower bound on the parameters that each prompt token passes through, or 0.
func (a architecture) activeParameters() float64 {
	hidden := float64(a.hidden)
	return cmp.Or(a.parameters, leastLayerMatrices*float64(len(a.layers))*hidden*hidden)
}
