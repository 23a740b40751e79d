package plan

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/internal/hitrate"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
)

// whyCache always speaks of the host tier, whether there is to be one or not.
func (f *findings) whyCache(h HiCache) string {
	if f.cache.Steps > 0 {
		return sentences(f.whyThisCache(h), f.cacheUnit(h), f.cacheSide())
	}
	return f.whyNoNewCache(h)
}

func (f *findings) whyThisCache(h HiCache) string {
	c, name := f.cache, capital(f.tier.Name())
	if c.Reason == hosttier.DefaultTooLarge {
		return fmt.Sprintf("%s is on by default, with %s, and only %s is usable. This is the largest size that fits.",
			name, f.defaultSize(), units.GB(h.UsableGB))
	}
	saves := fmt.Sprintf("%s of %s tokens saves %s of prefill", name, units.Count(h.Tokens), units.Share(c.Saving))
	if f.tier.HasDefault() {
		saves += ", against the default of " + f.defaultSize()
	}
	if c.Reason == hosttier.MeetsSLO {
		return saves + ". A smaller size would gain most of that, but this is the smallest that meets the SLO."
	}
	best := "any size"
	if c.Bounded {
		best = "the usable " + units.GB(h.UsableGB)
	}
	return fmt.Sprintf("%s. It is the smallest size that gains %s of what %s could save (%s).",
		saves, units.Share(hitrate.Enough), best, units.Share(c.Best))
}

func (f *findings) defaultSize() string {
	return units.Count(int(f.tier.Rules.DefaultUnits)) + " " + f.tier.Rules.Unit
}

// cacheUnit says how the flag's value becomes memory.
func (f *findings) cacheUnit(h HiCache) string {
	t, pinned := f.tier, units.GB(h.HostGB)
	takes := f.engine().Title + " takes the size in " + t.Rules.Unit
	switch {
	case t.KV.Bytes == 0:
		return "The size is a multiple of the GPU's pool, since the deployment names no model."
	case t.RatioOnly():
		return "This model takes only a ratio to the GPU's pool; the server pins about " + pinned + "."
	case t.Sizing == hosttier.ByRatio:
		return fmt.Sprintf("The size is a multiple of the GPU's pool, as whole %s would be too coarse; "+
			"the server pins %s.", t.Rules.Unit, pinned)
	case t.Rules.WholeCopies:
		return takes + ", and stores each prompt whole, so a shared prefix takes room in every copy."
	case t.StoredOnce():
		return takes + ", and on one machine stores this model's KV once for all TP ranks; the server pins " +
			pinned + "."
	case !t.Rules.PerRank:
		return takes + " over all TP ranks; the server pins " + pinned + "."
	case h.Ranks > 1:
		return fmt.Sprintf("The size is per rank, so %d ranks pin %s.", h.Ranks, pinned)
	default:
		return ""
	}
}

func (f *findings) cacheSide() string {
	switch {
	case !f.isPD():
		return ""
	case f.tier.Rules.NotOnDecode:
		return "It is for the prefill servers only: a decode server refuses it."
	default:
		return "It is for the prefill servers only."
	}
}

// cacheAsItIs opens a sentence on a tier that the advice does not resize.
func (f *findings) cacheAsItIs(h HiCache) string {
	switch name := f.tier.Name(); {
	case h.Enable:
		return "Keep " + name + " as it is: "
	case f.tier.OnByDefault():
		return fmt.Sprintf("The %s stays at its default of %s: ", name, f.defaultSize())
	default:
		return "No " + name + ": "
	}
}

func (f *findings) whyNoNewCache(h HiCache) string {
	t, reuse, none := f.tier, f.curve.Max(), f.cacheAsItIs(h)
	switch f.cache.Reason {
	case hosttier.PrefixCacheOff:
		return none + "prefix caching is turned off (kv.no_prefix_cache), and a host tier only extends it."
	case hosttier.LittleReuse:
		if f.curve.Blind() {
			return capital(t.Name()) + " cannot be sized: the traffic does not say which prompts share a prefix, " +
				"which does not mean that none do. Use a trace with prefix hashes, or describe the prefixes."
		}
		return none + tooLittleReuse(reuse)
	case hosttier.Suffices:
		return fmt.Sprintf("%s%s tokens gain nearly all that a host tier can, and it has %s.",
			none, units.Count(t.Tokens(f.cache.Wanted)), units.Count(h.Tokens))
	case hosttier.SizeUnknown:
		return none + "its size in tokens is unknown."
	case hosttier.NoGain:
		return fmt.Sprintf("%s%s tokens would save %s of prefill, but serve no more requests in time.",
			none, units.Count(t.Tokens(f.cache.Wanted)), units.Share(f.cache.Saving))
	case hosttier.PoolUnknown:
		return fmt.Sprintf("%s cannot be sized without kv.device_tokens, the GPU's pool%s. "+
			"%s of prompt tokens repeat, and it takes %s tokens of cache to catch nearly all of them.",
			capital(t.Name()), f.wherePoolIsShown(), units.Share(reuse), units.Count(f.curve.Knee()))
	case hosttier.LittleMemory:
		return none + f.tooLittleMemory(h)
	case hosttier.LittleSaving:
		return none + f.tooLittleSaving(h)
	default:
		return fmt.Sprintf("A host tier of %s tokens would save %s of prefill, but is left out of this plan. %s",
			units.Count(t.Tokens(f.cache.Wanted)), units.Share(f.cache.Saving), f.whyNoCacheFlag())
	}
}

func tooLittleReuse(reuse float64) string {
	if reuse == 0 {
		return "this scenario's prompts are distinct, and a cache saves prefill only on prefixes that repeat. " +
			"If yours do, give the stream a prefix or turns."
	}
	return fmt.Sprintf("only %s of prompt tokens repeat an earlier prefix, so no cache could save %s of prefill.",
		units.Share(reuse), units.Share(hosttier.MinSaving))
}

func (f *findings) wherePoolIsShown() string {
	fields := f.engine().Settings["kv.device_tokens"].Fields
	if len(fields) == 0 {
		return ""
	}
	return fmt.Sprintf(" (%s calls it %s)", f.engine().Title, fields[0])
}

func (f *findings) tooLittleMemory(h HiCache) string {
	usable := "only " + units.GB(h.UsableGB) + " is usable."
	if f.tier.HasDefault() {
		return usable
	}
	needed := f.tier.HostGB(f.tier.Tokens(f.tier.SmallestUseful()))
	return fmt.Sprintf("a host tier must be larger than the GPU's pool of %s tokens to add anything, "+
		"which takes %s, and %s", units.Count(h.DeviceTokens), units.GB(needed), usable)
}

func (f *findings) tooLittleSaving(h HiCache) string {
	best, knee := units.Share(f.cache.Best), f.curve.Knee()
	switch {
	case f.cache.Bounded && knee > h.CeilingTokens:
		return fmt.Sprintf("all of the usable %s would save only %s of prefill. "+
			"Catching the reuse in this traffic takes %s.", units.GB(h.UsableGB), best, units.GB(f.tier.HostGB(knee)))
	case f.tier.HasDefault():
		return "more would save only " + best + " of prefill."
	default:
		return "the GPU's pool already holds the prefixes that repeat, so it would save only " + best + " of prefill."
	}
}

// whyNoCacheFlag says what keeps a useful tier from being asked for, and what would mend that.
func (f *findings) whyNoCacheFlag() string {
	engine, t := f.engine(), f.tier
	since := engine.Since(hosttier.SizeKey)
	flag := engine.Newest().NameOf(hosttier.SizeKey)
	switch {
	case !engine.Takes(hosttier.SizeKey) && since != "":
		return fmt.Sprintf("Its flag, %s, needs %s %s or later.", flag, engine.Title, since)
	case !engine.Takes(hosttier.SizeKey):
		return "Set engine to get the flag."
	case t.KV.Bytes == 0:
		return "Set model or kv.bytes_per_token to get the flag."
	}
	bytes := int64(math.Ceil(t.EngineBytes(t.Tokens(f.cache.Wanted))))
	connector := strings.ReplaceAll(t.Rules.Connector, "{bytes}", strconv.FormatInt(bytes, 10))
	return fmt.Sprintf("In PD mode %s would replace the connector that moves KV to decode. "+
		"To have both, list this beside that connector on the prefill servers, in a MultiConnector: %s",
		flag, connector)
}
