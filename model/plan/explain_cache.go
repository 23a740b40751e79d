package plan

import (
	"fmt"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
)

// tierName is what the deployment's engine calls its host tier.
func tierName(d *model.Deployment) string {
	switch d.Scheduler() {
	case model.SGLang:
		return "HiCache"
	case model.VLLM:
		return "KV offloading"
	default:
		return "host cache"
	}
}

func (f *findings) whyCache(a *Advice) string {
	c, h, name := f.cache, a.HiCache, tierName(f.given)
	reuse := c.curve.maxHitRate()
	knee := c.curve.sizeFor(enoughSaving * reuse)
	none := "No " + name + ": "
	switch c.reason {
	case prefixCacheOff:
		return none + "prefix caching is turned off (kv.no_prefix_cache), and a host tier only extends it."
	case littleReuse:
		if reuse == 0 {
			return none + "these prompts are distinct, and a cache saves prefill only on prefixes that repeat."
		}
		return fmt.Sprintf("%sonly %s of prompt tokens repeat an earlier prefix, so no cache could save %s of prefill.", none, units.Share(reuse), units.Share(minSaving))
	case poolUnknown:
		return fmt.Sprintf("%s cannot be sized without kv.device_tokens, the GPU's pool (max_total_num_tokens in SGLang's log). "+
			"%s of prompt tokens repeat, and it takes %s tokens of cache to catch nearly all of them.", capital(name), units.Share(reuse), units.Count(knee))
	case littleMemory:
		return fmt.Sprintf("%sa host tier must be larger than the GPU's pool of %s tokens to add anything, which takes %s, and only %s is usable.",
			none, units.Count(h.DeviceTokens), units.GB(f.tier.hostGB(f.tier.tokens(f.tier.stepsAbove(h.DeviceTokens)))), units.GB(h.UsableGB))
	case littleSaving:
		if c.bounded && knee > h.CeilingTokens {
			return fmt.Sprintf("%sall of the usable %s would save only %s of prefill. Catching the reuse in this traffic takes %s.",
				none, units.GB(h.UsableGB), units.Share(c.best), units.GB(f.tier.hostGB(knee)))
		}
		return fmt.Sprintf("%sthe GPU's pool already holds the prefixes that repeat, so it would save only %s of prefill.", none, units.Share(c.best))
	case noFlag:
		need := "Set model or kv.bytes_per_token to get the flag."
		if f.given.Scheduler() == model.Generic {
			need = "Set engine to get the flag."
		}
		return fmt.Sprintf("A host tier of %s tokens would save %s of prefill, but is left out of this plan. %s", units.Count(c.wanted), units.Share(c.saving), need)
	}

	best := "any size could save"
	if c.bounded {
		best = fmt.Sprintf("the usable %s could save", units.GB(h.UsableGB))
	}
	why := fmt.Sprintf("It is the smallest size that gains %s of what %s (%s).", units.Share(enoughSaving), best, units.Share(c.best))
	if c.enlarged {
		why = "A smaller size would gain most of that, but this is the smallest that meets the SLO."
	}
	return fmt.Sprintf("%s of %s tokens saves %s of prefill. %s %s", capital(name), units.Count(h.Tokens), units.Share(c.saving), why, f.cacheUnit(h))
}

// cacheUnit says how the flag's value becomes memory.
func (f *findings) cacheUnit(h HiCache) string {
	var text string
	switch kv := f.tier.kv; {
	case f.tier.sizing == byGiB:
		text = fmt.Sprintf("vLLM takes the size in GiB over all TP ranks; the server pins %s.", units.GB(h.HostGB))
	case f.tier.sizing == byMiB:
		text = "llama.cpp takes the size in MiB."
	case kv.Bytes == 0:
		text = "The size is a multiple of the GPU's pool, since the deployment names no model."
	case kv.RatioOnly:
		text = fmt.Sprintf("This model takes only a ratio to the GPU's pool; the server pins about %s.", units.GB(h.HostGB))
	case f.tier.sizing == byRatio:
		text = fmt.Sprintf("The size is a multiple of the GPU's pool, as whole GB would be too coarse; the server pins %s.", units.GB(h.HostGB))
	case h.Ranks > 1:
		text = fmt.Sprintf("The size is per rank, so %d ranks pin %s.", h.Ranks, units.GB(h.HostGB))
	}
	if f.given.Mode == model.PD {
		text += " It is for the prefill servers only: a decode server refuses it."
	}
	return text
}

func (f *findings) cacheWarnings(a *Advice) warnings {
	d, h := f.given, a.HiCache
	w := warnings(f.cache.curve.warnings())
	if f.cache.reason == poolUnknown {
		w.add("device_tokens_unknown", "kv.device_tokens is not set, so this plan counts on a GPU cache without end: real hit rates will be lower, and the limit may be too high")
	}
	if !h.Enable {
		return w
	}
	if d.HiCache.LoadTokensPerS == 0 {
		w.add("load_rate_unknown", "hicache.load_tokens_per_s is not set, so hits from the host cost nothing here: fit again once the cache is on")
	}
	switch {
	case h.BytesPerToken == 0:
		w.add("model_unknown", "the cache was not checked against the host's memory: set model (a preset or a config.json) or kv.bytes_per_token, and host.memory_gb")
	case d.Host.MemoryGB == 0:
		w.add("memory_unknown", "host.memory_gb is not set, so nothing bounds the cache: each server needs %s free for it, on the NUMA nodes that it is bound to", units.GB(h.HostGB))
	case d.Scheduler() == model.SGLang && d.Host.MemoryGB-h.HostGB < sglangMargin && d.Host.ReserveGB == 0:
		w.add("no_reserve", "the cache leaves %s of host.memory_gb, and SGLang will not start unless 10 GiB stays free on the machine: set host.reserve_gb",
			units.GB(d.Host.MemoryGB-h.HostGB))
	}
	return w
}
