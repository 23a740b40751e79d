package plan

import (
	"fmt"
	"slices"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
)

const cacheAware = "cache_aware"

type review []Finding

func (r *review) add(code, format string, args ...any) {
	*r = append(*r, Finding{Code: code, Message: fmt.Sprintf(format, args...)})
}

// review lists what is wrong with the settings as they were given.
func (f *findings) review(a *Advice) []Finding {
	r := review{}
	f.reviewLimits(&r, a)
	f.reviewRouter(&r)
	f.reviewCache(&r, a)
	return r
}

func (f *findings) reviewLimits(r *review, a *Advice) {
	d, l := f.given, limiterOf(f.given)
	now, advised := l.get(d), f.requests.limit
	if queued := d.MaxQueuedRequests; queued > 0 && d.Mode == model.PD && d.Scheduler() == model.SGLang {
		r.add("limit_ignored", "--max-queued-requests %d does nothing: SGLang ignores it in PD mode. "+
			"Where it does apply it answers 503, inside an HTTP 200 for streams; only the router sends 429.", queued)
		if work := float64(queued*schedulers(d)) / f.saturated.capacity; advised > 0 && work > a.Queue.TargetS {
			r.add("limit_too_high", "Even if it were enforced, %d is too many: a full queue would be %s of work, against a target of %s.",
				queued, seconds(work), seconds(a.Queue.TargetS))
		}
	}
	if advised == 0 {
		return
	}
	point := a.TradeOff[slices.IndexFunc(a.TradeOff, func(p LimitPoint) bool { return p.Current })]
	otherwiseBounded := d.WaitingTimeout > 0 || d.MaxQueuedTokens > 0 || d.Router.MaxConcurrentRequests > 0 || d.Scheduler() != model.SGLang && d.MaxQueuedRequests > 0
	switch {
	case now == 0 && !otherwiseBounded:
		r.add("no_limit", "Nothing bounds the queue, so under overload TTFT grows until clients give up.%s", f.presentHarm(a))
	case now > advised && point.OverloadTTFTP99S > 0:
		r.add("limit_too_high", "The limit of %s is above the %s that is safe: with the queue full, p99 TTFT reaches %s.",
			units.Count(now), units.Count(advised), seconds(point.OverloadTTFTP99S))
	case now > advised:
		r.add("limit_too_high", "The limit of %s is far above the %s that is safe.", units.Count(now), units.Count(advised))
	case now > 0 && now < advised && a.Current.RejectedRate > a.Predicted.RejectedRate:
		r.add("limit_too_low", "The limit of %s turns away requests that could be served in time: %s are rejected, against %s with this plan.",
			units.Count(now), units.Share(a.Current.RejectedRate), units.Share(a.Predicted.RejectedRate))
	}
	if hasTokenLimit(d) && d.MaxQueuedTokens > f.tokens.limit {
		r.add("token_limit_too_high", "The token limit of %s is above the %s that is safe on its own.", units.Count(d.MaxQueuedTokens), units.Count(f.tokens.limit))
	}
}

// presentHarm says what the scenario itself suffers under the given settings, if anything.
func (f *findings) presentHarm(a *Advice) string {
	switch now := a.Current; {
	case now.Outcomes.Abandoned > 0:
		return fmt.Sprintf(" On this scenario they give up on %s of requests, which wastes %s tokens of prefill.",
			units.Share(now.AbandonedRate), units.Count(f.current.WastedTokens))
	case worst(f.targets, now).ratio > 1:
		return fmt.Sprintf(" On this scenario p99 TTFT is %s.", seconds(now.TTFT.P99))
	}
	return ""
}

func (f *findings) reviewRouter(r *review) {
	d, router := f.given, f.given.Router
	if d.Mode == model.PD && d.Scheduler() == model.SGLang && d.WaitingTimeout > 0 {
		r.add("pd_waiting_timeout", "The waiting time-out is no clean way to shed in PD mode: clients see a 500 with KVTransferError, not a 503.")
	}
	if hitRate := f.predicted.Summary.HitRate; f.routedHitRate >= hitRate+minSaving {
		r.add("routing_ignores_cache", "Routing ignores which replica holds a prefix. A cache-aware router would raise the hit rate from %s to %s: "+
			"plan with --set router.policy=cache_aware, which is the default of SGLang's router.", units.Share(hitRate), units.Share(f.routedHitRate))
	}
	if router.MaxConcurrentRequests == 0 {
		return
	}
	if router.RefillPerS > 0 {
		r.add("router_refills", "The router's bucket gains %s places a second, so %s is not a cap: slow requests pile up beyond it.",
			plainNumber(router.RefillPerS), units.Count(router.MaxConcurrentRequests))
	}
	if router.QueueSize > 0 {
		r.add("router_queue", "Up to %s requests wait in the router's own queue, and that wait adds to TTFT: use --queue-size 0.", units.Count(router.QueueSize))
	}
	if shed := f.predicted.Summary.Reasons[record.ReasonInFlight]; limiterOf(d) != routerCap && d.Scheduler() == model.SGLang && shed > 0 {
		r.add("router_cap_binds", "The router's cap of %s rejects %s requests before they reach the queue. The prediction keeps it; the advised limit is safe without it.",
			units.Count(router.MaxConcurrentRequests), units.Count(shed))
	}
}

func (f *findings) reviewCache(r *review, a *Advice) {
	d, h, name := f.given, a.HiCache, tierName(f.given)
	tokens, on := f.tier.current()
	if !on {
		return
	}
	size := d.HiCache.SizeGB
	if d.HiCache.Tokens > 0 {
		size = 0
	}
	if size > 0 && d.Scheduler() == model.SGLang {
		if f.tier.kv.RatioOnly {
			r.add("hicache_size_refused", "--hicache-size %s stops the server from starting: DeepSeek-V4 takes only --hicache-ratio.", plainNumber(size))
		} else if size != float64(int(size)) {
			r.add("hicache_size_refused", "--hicache-size %s stops the server from starting: it takes whole GB.", plainNumber(size))
		}
	}
	if asked := f.tier.currentGB(); d.Host.MemoryGB > 0 && asked > h.UsableGB+1e-6 {
		r.add("hicache_does_not_fit", "The cache does not fit: each rank pins its own %s, so %s for %s, and %s of the host's %s is usable.%s",
			units.GB(asked/float64(h.Ranks)), ranksAsk(h.Ranks), units.GB(asked), units.GB(h.UsableGB), units.GB(d.Host.MemoryGB), f.mostThatFits())
	}
	switch {
	case tokens > 0 && tokens <= h.DeviceTokens && d.HiCache.WritePolicy != "write_back":
		r.add("hicache_below_gpu_pool", "The host tier holds %s tokens, no more than the GPU's %s. It keeps a copy of what the GPU has, so it adds nothing.",
			units.Count(tokens), units.Count(h.DeviceTokens))
	case f.cache.reason == littleReuse || f.cache.reason == littleSaving || f.cache.reason == prefixCacheOff:
		r.add("hicache_useless", "%s does not help this traffic: it would save %s of prefill, and it lets no more requests run at once.", capital(name), units.Share(h.Saving))
	case h.Enable && tokens > 0 && float64(tokens) < 0.8*float64(h.Tokens):
		r.add("hicache_too_small", "The host tier of %s tokens gives a hit rate of %s, against %s with this plan.",
			units.Count(tokens), units.Share(a.Current.HitRate), units.Share(a.Predicted.HitRate))
	case h.Enable && tokens > 2*h.Tokens:
		r.add("hicache_too_large", "The host tier holds %s tokens, where %s gain nearly as much.", units.Count(tokens), units.Count(h.Tokens))
	}
}

func ranksAsk(n int) string {
	if n == 1 {
		return "the one rank asks"
	}
	return fmt.Sprintf("%d ranks ask", n)
}

func (f *findings) mostThatFits() string {
	ceiling, known := f.tier.ceilingTokens()
	if !known || f.tier.tokensPerStep() == 0 {
		return ""
	}
	steps := f.tier.ceilingSteps(ceiling)
	switch {
	case steps == 0:
		return ""
	case f.tier.sizing == byGB:
		return fmt.Sprintf(" At most %d GB a rank fits.", steps)
	case f.tier.sizing == byRatio:
		return fmt.Sprintf(" At most a ratio of %s fits.", plainNumber(float64(steps)/10))
	}
	return ""
}
