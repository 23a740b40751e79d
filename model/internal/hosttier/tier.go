// Package hosttier sizes the host tier of the prefix cache.
//
// tier.go converts between tokens, memory and the units of a server's flag. choose.go finds the size that a workload
// needs.
package hosttier

import (
	"cmp"
	"errors"
	"math"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/deploy"
)

// The deployment keys whose flags size the tier.
const (
	SizeKey  = "hicache.size_gb"
	RatioKey = "hicache.ratio"
)

const (
	gb = 1e9

	// stepsPerPool is how finely a size is chosen where it is a multiple of the GPU's pool.
	stepsPerPool = 10
	// fewestSteps of a size flag must fit in memory. With fewer it is too coarse, and a ratio is better.
	fewestSteps = 2

	maxTokens = 1e15 // beyond any memory, and far from overflow
	slackGB   = 1e-6 // for rounding
)

// Sizing is how a server is told the size of its tier.
type Sizing int

// The sizings. The last two go in tenths of the GPU's pool.
const (
	BySize  Sizing = iota // in the unit of the engine's own flag
	ByRatio               // as a multiple of the GPU's pool
	NoFlag                // it cannot be told
)

// Tier is the host tier of one deployment. Sizes are in steps, the smallest change that is advised.
type Tier struct {
	Sizing Sizing
	Rules  servers.HostCache
	KV     deploy.KVSize // zero when unknown

	d      *deploy.Deployment
	engine *servers.Profile
}

// New works out how the tier of d is sized. It fails only if d names a model that cannot be read.
func New(d *deploy.Deployment) (Tier, error) {
	kv, err := d.KVSize()
	if err != nil && !errors.Is(err, deploy.ErrNoModel) {
		return Tier{}, err
	}
	engine := servers.Engine(d.Engine, d.EngineVersion)
	t := Tier{Sizing: BySize, Rules: engine.HostCache, KV: kv, d: d, engine: engine}
	sizeWorks := engine.Takes(SizeKey) && kv.Bytes > 0 && !t.RatioOnly()
	switch {
	case t.BreaksPD():
		t.Sizing = NoFlag
	case engine.Takes(RatioKey) && (!sizeWorks || t.tooCoarse()):
		t.Sizing = ByRatio
	case !sizeWorks:
		t.Sizing = NoFlag
	}
	return t, nil
}

// RatioOnly reports whether a size in bytes stops this server.
func (t Tier) RatioOnly() bool { return t.KV.RatioOnly && t.Rules.V4RatioOnly }

// BreaksPD reports whether the tier's flag would replace the connector by which this server moves its KV.
func (t Tier) BreaksPD() bool { return t.Rules.NotInPD && t.d.Mode == deploy.PD }

func (t Tier) tooCoarse() bool {
	return t.UsableGB() > 0 && t.HostGB(t.Tokens(fewestSteps)) > t.UsableGB()
}

// BytesPerToken is what a token takes on one rank, in all pools.
func (t Tier) BytesPerToken() float64 { return t.KV.Bytes + t.KV.ExtraBytes }

// StoredOnce reports whether the TP ranks hold the same KV, and share one copy of it on the host.
func (t Tier) StoredOnce() bool {
	return t.KV.Latent && t.Rules.LatentStoredOnce && t.d.TP > 1 && t.d.PP <= 1
}

// Pools counts the ranks of one server that each pin a pool.
func (t Tier) Pools() int {
	if t.StoredOnce() {
		return t.engines()
	}
	return t.d.ServerGPUs()
}

// engines counts the DP ranks of one server. Each has a tier of its own.
func (t Tier) engines() int { return max(1, t.d.DP) }

// EngineBytes is the memory of one DP rank's tier of so many tokens, over its TP ranks.
func (t Tier) EngineBytes(tokens int) float64 { return t.HostGB(tokens) * gb / float64(t.engines()) }

// flagBytes is how much of the size flag one token takes.
func (t Tier) flagBytes() float64 {
	if t.Rules.PerRank {
		return t.KV.Bytes // the extra pools come on top
	}
	return t.BytesPerToken() * float64(t.Pools()/t.engines())
}

func (t Tier) tokensPerStep() float64 {
	if t.Sizing == BySize {
		return float64(t.Rules.Step) * t.Rules.UnitBytes / t.flagBytes()
	}
	return float64(t.d.KV.DeviceTokens) / stepsPerPool
}

// Tokens is what a tier of so many steps holds.
func (t Tier) Tokens(steps int) int { return int(float64(steps) * t.tokensPerStep()) }

// stepsAbove is the smallest size that holds more than so many tokens.
func (t Tier) stepsAbove(tokens int) int { return int(float64(tokens+1)/t.tokensPerStep()) + 1 }

// SmallestUseful is the smallest size that adds anything. A tier that keeps a copy of what the GPU has must be larger
// than the GPU's pool, and one that is on by default must be larger than that default.
func (t Tier) SmallestUseful() int {
	if t.HasDefault() {
		return t.stepsAbove(t.DefaultTokens())
	}
	return t.stepsAbove(t.d.KV.DeviceTokens)
}

// OnByDefault reports whether the server has a tier if the advice asks for none. A stated size of 0 turns it off.
func (t Tier) OnByDefault() bool {
	turnedOff := t.d.Given(SizeKey) && !t.Asked()
	return t.Rules.DefaultUnits > 0 && !turnedOff
}

// HasDefault reports whether there is such a tier, and its size in tokens is known.
func (t Tier) HasDefault() bool { return t.OnByDefault() && t.Sizing == BySize }

// DefaultTokens is the size of that tier.
func (t Tier) DefaultTokens() int {
	return int(t.Rules.DefaultUnits * t.Rules.UnitBytes / t.flagBytes())
}

// Setting is the key whose flag asks for so many steps, and the flag's value.
func (t Tier) Setting(steps int) (key string, value float64) {
	if t.Sizing == ByRatio {
		return RatioKey, float64(steps) / stepsPerPool
	}
	return SizeKey, float64(steps * t.Rules.Step)
}

// With returns a copy of d with a tier of so many steps. With 0 it asks for none.
func (t Tier) With(d *deploy.Deployment, steps int) *deploy.Deployment {
	c := d.Clone()
	if t.OnByDefault() && d.Given(SizeKey) {
		// Take the key out, as a size of 0 would turn the default off.
		if unsized, err := d.With(SizeKey + "=null"); err == nil {
			c = unsized
		}
	}
	c.HiCache.SizeGB, c.HiCache.Ratio, c.HiCache.Tokens = 0, 0, 0
	_, value := t.Setting(steps)
	switch {
	case t.Sizing == ByRatio:
		c.HiCache.Ratio = value
	case t.Sizing == BySize && t.Rules.PerRank:
		c.HiCache.SizeGB = value * t.Rules.UnitBytes / gb
	default:
		c.HiCache.Tokens = t.Tokens(steps)
	}
	return c
}

// HostGB is the memory that a tier of so many tokens takes on one server.
func (t Tier) HostGB(tokens int) float64 {
	return float64(tokens) * t.BytesPerToken() * float64(t.Pools()) / gb
}

// NodeShare is the share of the ranks that sit on the fullest NUMA node.
func (t Tier) NodeShare() float64 {
	all := float64(t.d.ServerGPUs())
	return math.Ceil(all/float64(t.nodes())) / all
}

func (t Tier) nodes() int { return max(1, t.d.Host.NUMANodes) }

// KeptFreeGB is the memory that must stay free, or the server does not start.
func (t Tier) KeptFreeGB() float64 { return t.Rules.KeptFreeBytes / gb }

// UsableGB is what the tier may take, or 0 if the host's memory is unknown. Ranks that do not spread evenly over the
// NUMA nodes fill one node first.
func (t Tier) UsableGB() float64 {
	reserve := max(t.d.Host.ReserveGB, t.KeptFreeGB())
	perNode := max(0, t.d.Host.MemoryGB-reserve) / float64(t.nodes())
	return perNode / t.NodeShare()
}

// CeilingTokens is the largest tier that fits, if the memory and the size of a token are known.
func (t Tier) CeilingTokens() (tokens int, known bool) {
	if t.d.Host.MemoryGB == 0 || t.BytesPerToken() == 0 {
		return 0, false
	}
	return int(min(t.UsableGB()/t.HostGB(1), maxTokens)), true
}

// Ceiling is CeilingTokens in steps.
func (t Tier) Ceiling() (steps int, known bool) {
	tokens, known := t.CeilingTokens()
	if !known || t.tokensPerStep() == 0 {
		return 0, false
	}
	return t.StepsWithin(tokens), true
}

// StepsWithin is the largest size that holds no more than so many tokens.
func (t Tier) StepsWithin(tokens int) int {
	if t.tokensPerStep() == 0 {
		return 0
	}
	steps := t.stepsAbove(tokens)
	for steps > 0 && t.Tokens(steps) > tokens {
		steps--
	}
	return steps
}

// StepsNear is the size that holds most nearly so many tokens.
func (t Tier) StepsNear(tokens int) int {
	return t.StepsWithin(tokens + int(t.tokensPerStep()/2))
}

// Asked reports whether the deployment asks for a tier.
func (t Tier) Asked() bool {
	c := t.d.HiCache
	return c.Tokens > 0 || c.SizeGB > 0 || c.Ratio > 0
}

// AskedGB is the size for each rank that the deployment asks for, if that is what decides.
func (t Tier) AskedGB() float64 {
	if t.d.HiCache.Tokens > 0 {
		return 0
	}
	return t.d.HiCache.SizeGB
}

// PresentTokens is the size of the tier that the deployment has, by default too. It is 0 if that cannot be worked out.
func (t Tier) PresentTokens() int {
	tokens, _ := t.d.HostTokens()
	return tokens
}

// PresentGB is the memory of that tier, on one server.
func (t Tier) PresentGB() float64 {
	if t.AskedGB() > 0 && (t.KV.Bytes == 0 || t.RatioOnly()) {
		return t.AskedGB() * float64(t.Pools())
	}
	return t.HostGB(t.PresentTokens())
}

// Overflows reports whether that tier is too large for the host.
func (t Tier) Overflows() bool { return t.d.Host.MemoryGB > 0 && t.PresentGB() > t.UsableGB()+slackGB }

// Refusal says why the server does not start with the size that the deployment asks for. It is empty if it does.
func (t Tier) Refusal() string {
	size := t.AskedGB()
	switch {
	case size == 0 || !t.Rules.PerRank: // only then is the key the flag's value
		return ""
	case t.RatioOnly():
		return "DeepSeek-V4 takes only " + t.engine.NameOf(RatioKey)
	case t.Rules.WholeUnits && size != math.Trunc(size):
		return "it takes whole " + t.Rules.Unit
	default:
		return ""
	}
}

// Starts reports whether the server starts with its present tier.
func (t Tier) Starts() bool { return t.Refusal() == "" && !t.Overflows() }

// SizeUnknown reports whether the deployment has a tier whose size in tokens cannot be worked out.
func (t Tier) SizeUnknown() bool { return t.Asked() && t.PresentTokens() == 0 && t.Starts() }

// Simulable is the deployment as given, less a tier whose size cannot be worked out.
func (t Tier) Simulable() *deploy.Deployment {
	if t.Asked() && t.PresentTokens() == 0 {
		return t.With(t.d, 0)
	}
	return t.d
}

// Name is what the engine calls its tier.
func (t Tier) Name() string { return cmp.Or(t.Rules.Title, "host cache") }
