package deploy

import (
	"cmp"
	"fmt"
	"math"

	"github.com/spillway-llm/spillway/internal/units"
)

// usableShare of a GPU's memory holds the weights and the KV pool. Both engines take about 90% by default, and keep
// some of that for activations.
const usableShare = 0.88

// usableBytes counts in GiB, as the makers' figures do.
func (g gpu) usableBytes() float64 { return usableShare * g.memoryGB * (1 << 30) }

// modelGPUs counts those over which one copy of the weights is spread.
func (s side) modelGPUs() float64 { return float64(max(s.tp, 1) * s.pp) }

// poolBytes is what the KV pool takes of each GPU, or 0 if that is unknown.
func (d *Deployment) poolBytes() float64 {
	return float64(d.KV.DeviceTokens) * d.tokenBytesOn(d.prefillSide())
}

// tokenBytesOn is what a token's KV takes of each GPU of a side, or 0. A logged size is for the shape of d.
func (d *Deployment) tokenBytesOn(s side) float64 {
	own, err := d.KVSize()
	if err != nil {
		return 0
	}
	return (own.Bytes + own.ExtraBytes) * d.kvShareOn(s)
}

// kvShareOn is how many times as much of a token's KV each GPU holds on a side as in d. With no model, heads are
// taken to be split as far as the usual eight go.
func (d *Deployment) kvShareOn(s side) float64 {
	const usualHeads = 8
	other := d.Clone()
	other.TP, other.DP, other.DPAttention = s.tp, s.dp, s.dpAttention
	here, err := d.modelKVBytes()
	there, _ := other.modelKVBytes()
	if err == nil {
		return there.Bytes / here.Bytes
	}
	ways := func(s side) float64 { return float64(min(max(s.tp/s.attentionRanks(), 1), usualHeads)) }
	return ways(d.prefillSide()) / ways(s)
}

func (e *estimate) resizePools(prefill, decode change) error {
	d, was := e.d, e.measured
	if servers := float64(prefill.to.side.serverGPUs()) / float64(prefill.from.side.serverGPUs()); servers < 1 {
		// More servers now share each machine. A larger one may span two, so it is promised no more.
		e.scaleNumber("host.memory_gb", &d.Host.MemoryGB, servers)
		d.Host.ReserveGB = min(d.Host.ReserveGB, d.Host.MemoryGB)
	}
	if share := e.kvChange(prefill); d.KV.BytesPerToken > 0 && share != 1 && e.sets("kv.bytes_per_token") {
		d.KV.BytesPerToken *= share
	}
	if prefill.moves() && e.sets("kv.device_tokens") {
		tokens, err := e.pool(prefill, was.KV.DeviceTokens)
		if d.KV.DeviceTokens = tokens; err != nil {
			return err
		}
	}
	ownPool := d.Decode.DeviceTokens > 0 || decode.to.side.tp != prefill.to.side.tp
	if d.Mode == PD && ownPool && e.sets("decode.device_tokens") {
		tokens, err := e.pool(decode, cmp.Or(was.Decode.DeviceTokens, was.KV.DeviceTokens))
		if d.Decode.DeviceTokens = tokens; err != nil {
			return err
		}
	}
	if e.weights > 0 && d.WeightsGB == 0 { // so that a further estimate starts from the same
		d.WeightsGB = threeFigures(e.weights / gigabyte)
	}
	return nil
}

// pool is the tokens of a KV pool after a change, or 0 if they stay unknown. Each GPU gains the memory that it has
// more of, and what it no longer holds of the weights.
func (e *estimate) pool(c change, tokens int) (int, error) {
	from, _ := findGPU(c.from.gpu)
	to, known := findGPU(c.to.gpu)
	before, after := e.measured.tokenBytesOn(c.from.side), e.measured.tokenBytesOn(c.to.side)
	heldBefore, held := e.weights/c.from.side.modelGPUs(), e.weights/c.to.side.modelGPUs()
	var room float64
	switch {
	case tokens > 0 && before > 0 && e.weights > 0:
		room = float64(tokens)*before + to.usableBytes() - from.usableBytes() + heldBefore - held
	case e.weights > 0 && known:
		room = to.usableBytes() - held
	default:
		return e.poolInProportion(c, tokens), nil
	}
	if room <= after {
		return 0, fmt.Errorf("%w on %s: its weights take %s of each GPU, which leaves no room for KV. "+
			"Use more GPUs or larger ones, or if the weights are under %s in all, set weights_gb",
			ErrDoesNotFit, c.to, units.GB(held/gigabyte), units.GB(e.weights/gigabyte))
	}
	if after == 0 {
		return e.poolInProportion(c, tokens), nil
	}
	// A server that held more than we reckon keeps its KV in a narrower type than the deployment says.
	if seen := float64(e.measured.Fit.MaxKVTokens) * before; tokens == 0 && seen > from.usableBytes()-heldBefore {
		after /= 2
	}
	return int(threeFigures(min(room/after, math.MaxInt32))), nil
}

// poolInProportion is for weights of unknown size. More memory gives at least this, and less gives at most this.
func (e *estimate) poolInProportion(c change, tokens int) int {
	return int(min(float64(tokens)*c.ratio(gpu.usableBytes)/e.kvChange(c), math.MaxInt32))
}

// MayNotFit reports whether d has less GPU memory than measured has, for weights of unknown size.
func (d *Deployment) MayNotFit(measured *Deployment) bool {
	shrinks := func(from, to side) bool {
		c := changeOf(hardware{measured.GPU, from}, hardware{d.GPU, to})
		return c.gpus()*c.ratio(gpu.usableBytes) < 1
	}
	return d.WeightsGB == 0 &&
		(shrinks(measured.prefillSide(), d.prefillSide()) || shrinks(measured.decodingSide(), d.decodingSide()))
}
