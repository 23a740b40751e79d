package plan

import (
	"errors"
	"math"
	"strconv"

	"github.com/spillway-llm/spillway/model"
)

const (
	gb  = 1e9
	gib = 1 << 30
	mib = 1 << 20

	// sglangMargin is what SGLang insists on leaving free on the machine, in GB.
	sglangMargin = 10 * gib / gb
)

// sizing is the unit in which a server takes the size of its host tier.
type sizing int

const (
	byGB     sizing = iota // SGLang: whole GB for each rank
	byRatio                // SGLang: tenths of the GPU pool
	byGiB                  // vLLM: whole GiB over the TP ranks of one engine
	byMiB                  // llama.cpp: 64 MiB at a time
	byTokens               // no flag can be given: tenths of the GPU pool
)

// hostTier converts between a size in the server's own steps, tokens and memory.
type hostTier struct {
	d      *model.Deployment
	kv     model.KVSize // zero when unknown
	sizing sizing
}

func newHostTier(d *model.Deployment) (hostTier, error) {
	kv, err := d.KVSize()
	if err != nil && !errors.Is(err, model.ErrNoModel) {
		return hostTier{}, err
	}
	h := hostTier{d: d, kv: kv, sizing: byTokens}
	switch engine := d.Scheduler(); {
	case engine == model.SGLang && (kv.RatioOnly || kv.Bytes == 0):
		h.sizing = byRatio
	case kv.Bytes == 0:
	case engine == model.SGLang:
		h.sizing = byGB
		// A whole GB a rank is too coarse where less than two fit.
		if usable := h.usableGB(); usable > 0 && h.hostGB(h.tokens(2)) > usable {
			h.sizing = byRatio
		}
	case engine == model.VLLM:
		h.sizing = byGiB
	case engine == model.LlamaCpp:
		h.sizing = byMiB
	}
	return h, nil
}

// bytes is what a token takes on one rank, in all pools.
func (h hostTier) bytes() float64 { return h.kv.Bytes + h.kv.ExtraBytes }

func (h hostTier) tokensPerStep() float64 {
	switch h.sizing {
	case byGB:
		return gb / h.kv.Bytes
	case byGiB:
		return gib / (h.bytes() * float64(ranks(h.d)/max(1, h.d.DP)))
	case byMiB:
		return 64 * mib / (h.bytes() * float64(ranks(h.d)))
	default:
		return float64(h.d.KV.DeviceTokens) / 10
	}
}

func (h hostTier) tokens(steps int) int { return int(float64(steps) * h.tokensPerStep()) }

// stepsAbove is the smallest size that holds more than so many tokens.
func (h hostTier) stepsAbove(tokens int) int { return int(float64(tokens+1)/h.tokensPerStep()) + 1 }

// hostGB is the memory that a tier of so many tokens takes on one server.
func (h hostTier) hostGB(tokens int) float64 {
	return float64(tokens) * h.bytes() * float64(ranks(h.d)) / gb
}

// nodeShare is the share of the ranks that sit on the fullest NUMA node.
func (h hostTier) nodeShare() float64 {
	all := float64(ranks(h.d))
	return math.Ceil(all/float64(max(1, h.d.Host.NUMANodes))) / all
}

// usableGB is what the tier may take. Ranks that do not spread evenly over the
// NUMA nodes fill one node first.
func (h hostTier) usableGB() float64 {
	host := h.d.Host
	return max(0, host.MemoryGB-host.ReserveGB) / float64(max(1, host.NUMANodes)) / h.nodeShare()
}

// ceilingTokens is the largest tier that fits, if memory and bytes per token are known.
func (h hostTier) ceilingTokens() (tokens int, known bool) {
	if h.d.Host.MemoryGB == 0 || h.bytes() == 0 {
		return 0, false
	}
	return int(min(h.usableGB()/h.hostGB(1), 1e15)), true
}

// ceilingSteps is the largest size whose tokens are at most ceiling.
func (h hostTier) ceilingSteps(ceiling int) int {
	steps := h.stepsAbove(ceiling)
	for steps > 0 && h.tokens(steps) > ceiling {
		steps--
	}
	return steps
}

// with returns a copy of d with a tier of so many steps; 0 turns it off.
func (h hostTier) with(d *model.Deployment, steps int) *model.Deployment {
	c := *d
	c.HiCache.SizeGB, c.HiCache.Ratio, c.HiCache.Tokens = 0, 0, 0
	switch h.sizing {
	case byGB:
		c.HiCache.SizeGB = float64(steps)
	case byRatio:
		c.HiCache.Ratio = float64(steps) / 10
	default:
		c.HiCache.Tokens = h.tokens(steps)
	}
	return &c
}

// flags turn on a tier of so many steps.
func (h hostTier) flags(steps int) []string {
	switch h.sizing {
	case byGB:
		return []string{"--enable-hierarchical-cache", "--hicache-size", strconv.Itoa(steps)}
	case byRatio:
		return []string{"--enable-hierarchical-cache", "--hicache-ratio", plainNumber(float64(steps) / 10)}
	case byGiB:
		return []string{"--kv-offloading-size", strconv.Itoa(steps), "--kv-offloading-backend", "native"}
	case byMiB:
		return []string{"--cache-ram", strconv.Itoa(64 * steps)}
	default:
		return nil
	}
}

// current is the size in tokens that the deployment asks for now, and whether it asks for any.
func (h hostTier) current() (tokens int, on bool) {
	switch c := h.d.HiCache; {
	case c.Tokens > 0:
		return c.Tokens, true
	case c.SizeGB > 0 && h.kv.Bytes > 0:
		return int(c.SizeGB * gb / h.kv.Bytes), true
	case c.SizeGB > 0:
		return 0, true
	default:
		return int(c.Ratio * float64(h.d.KV.DeviceTokens)), c.Ratio > 0
	}
}

// startable is the deployment as given, less a tier whose size cannot be worked out.
func (h hostTier) startable() *model.Deployment {
	if tokens, on := h.current(); on && tokens == 0 {
		return h.with(h.d, 0)
	}
	return h.d
}

// currentGB is the memory that the deployment asks for now, on one server.
func (h hostTier) currentGB() float64 {
	tokens, _ := h.current()
	if c := h.d.HiCache; c.Tokens == 0 && c.SizeGB > 0 && (h.kv.Bytes == 0 || h.kv.RatioOnly) {
		return c.SizeGB * float64(ranks(h.d))
	}
	return h.hostGB(tokens)
}

// describe fills in the sizes of a tier of so many steps, which may be 0.
func (h hostTier) describe(steps int) HiCache {
	c := HiCache{Ranks: ranks(h.d), BytesPerToken: h.bytes(), UsableGB: h.usableGB(), DeviceTokens: h.d.KV.DeviceTokens}
	c.CeilingTokens, _ = h.ceilingTokens()
	if steps == 0 {
		return c
	}
	c.Enable, c.Tokens = true, h.tokens(steps)
	c.Ratio = round(float64(c.Tokens)/float64(c.DeviceTokens), 2)
	c.HostGB = round(h.hostGB(c.Tokens), 3)
	c.NodeGB = round(c.HostGB*h.nodeShare(), 3)
	c.SizeGB = round(c.HostGB/float64(c.Ranks), 3)
	if h.sizing == byGB {
		c.SizeGB = float64(steps)
		c.ExtraGB = round(float64(c.Tokens)*h.kv.ExtraBytes*float64(c.Ranks)/gb, 3)
	}
	return c
}

func round(v float64, places int) float64 {
	scale := math.Pow10(places)
	return math.Round(v*scale) / scale
}

func plainNumber(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
