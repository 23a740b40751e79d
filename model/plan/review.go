package plan

import (
	"cmp"
	"fmt"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/choose"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/internal/lever"
)

const (
	// A present tier is remarked on beyond largeTier times the size that would do.
	largeTier = 2

	writeBack = "write_back" // the hicache.write_policy under which the host keeps no copy of what the GPU has
)

type review []Finding

func (r *review) add(code warn.Code, format string, args ...any) {
	*r = append(*r, code.Newf(format, args...))
}

// review lists what is wrong with the settings as they were given.
func (f *findings) review(a *Advice) []Finding {
	r := review{}
	f.reviewIgnoredLimit(&r)
	if f.searches() {
		f.reviewLimits(&r, a)
	}
	f.reviewRouting(&r)
	if f.given.Router.MaxConcurrentRequests > 0 {
		f.reviewRouterCap(&r)
	}
	f.reviewCacheStarts(&r, a.HiCache)
	if f.tier.Asked() {
		f.reviewCacheSize(&r, a)
	}
	return r
}

func (f *findings) reviewIgnoredLimit(r *review) {
	engine, ignored := f.engine(), f.given.MaxQueuedRequests
	why := engine.WhyNoQueueLimit(f.isPD())
	if ignored == 0 || why == "" {
		return
	}
	text := fmt.Sprintf("The limit of %d does nothing: %s.", ignored, why)
	if engine.Takes(lever.QueuedRequests) {
		text += " Where it does apply, " + rejection(engine, servers.QueueFull)
	}
	r.add(warn.LimitIgnored, "%s", text)

	work, target := float64(ignored*f.given.Ranks())/f.saturated(f.Now).Capacity, f.Targets.Waits().Tightest()
	if f.searches() && work > target {
		r.add(warn.LimitTooHigh,
			"Even if it were enforced, %d is too many: a full queue would be %s of work, against a target of %s.",
			ignored, seconds(work), seconds(target))
	}
}

func (f *findings) reviewLimits(r *review, a *Advice) {
	if lever.IsOpen(f.given) {
		r.add(warn.NoLimit, "Nothing bounds the queue, so under overload TTFT grows until clients give up.%s",
			f.presentHarm())
		return
	}
	full := f.Now.Stress()
	tooSlow := !full.Bound.Kept() && f.winner.OverloadGoodput(ownDraws) > f.Now.OverloadGoodput(ownDraws)
	onlyTokens := f.Present.MaxQueuedTokens > 0 && f.limit.Get(f.Present) == 0
	switch {
	case tooSlow && onlyTokens:
		r.add(warn.TokenLimitTooHigh, "The token limit of %s lets p99 TTFT reach %s in overload.",
			units.Count(f.Present.MaxQueuedTokens), seconds(full.Summary.TTFT.P99))
	case tooSlow:
		r.add(warn.LimitTooHigh,
			"The present limits let too many in: in overload p99 TTFT reaches %s, and goodput is %s.",
			seconds(full.Summary.TTFT.P99), units.Share(full.Summary.Final.Goodput))
	case a.Current.RejectedRate > a.Predicted.RejectedRate+choose.GoodputNoise:
		r.add(warn.LimitTooLow, "The present limits turn away requests that could be served in time: "+
			"%s of %s are rejected, against %s with this plan.",
			units.Share(a.Current.RejectedRate), evaluate.Counted(&a.Current), units.Share(a.Predicted.RejectedRate))
	}
}

// presentHarm says what the scenario itself suffers under the given settings, if anything.
func (f *findings) presentHarm() string {
	now := &f.current.Summary
	switch {
	case now.Outcomes.Abandoned > 0:
		return fmt.Sprintf(" On this scenario they give up on %s of %s, which wastes %s tokens of prefill.",
			units.Share(now.AbandonedRate), evaluate.Counted(now), units.Count(f.current.WastedTokens))
	case !f.Targets.Waits().Worst(f.Scenario, now).Kept():
		return " On this scenario p99 TTFT is " + seconds(now.TTFT.P99) + "."
	default:
		return ""
	}
}

func (f *findings) reviewRouting(r *review) {
	engine := f.engine()
	timesOutInPD := f.isPD() && f.given.WaitingTimeout > 0 && engine.TimesOutWaiting(true)
	if late := engine.Refusal(servers.PDWaitingTimeout); timesOutInPD && !late.Rejected() {
		r.add(warn.PDWaitingTimeout,
			"The waiting time-out is no clean way to shed in PD mode: clients see a %d for a failed KV transfer, "+
				"not a %d.", late.Status, engine.Refusal(servers.WaitingTimeout).Status)
	}
	if f.changes(lever.RouterPolicy) && f.winner.Router.Policy == lever.CacheAware {
		r.add(warn.RoutingIgnoresCache, "Routing ignores which replica holds a prefix: the hit rate is %s, against %s "+
			"with this plan.", units.Share(f.current.Summary.HitRate), units.Share(f.winner.Own().Summary.HitRate))
	}
}

func (f *findings) reviewRouterCap(r *review) {
	given := f.given.Router
	places := units.Count(given.MaxConcurrentRequests)
	if refill := f.presentRefill(); refill > 0 {
		r.add(warn.RouterRefills,
			"The router's bucket refills at %s a second, so %s is not a cap: slow requests pile up beyond it.",
			plainNumber(refill), places)
	}
	if given.QueueSize > 0 && f.winner.Router.QueueSize == 0 {
		r.add(warn.RouterQueue, "Up to %s requests wait in the router's own queue, and that wait adds to TTFT.",
			units.Count(given.QueueSize))
	}
	// An engine's own limit answers with another status.
	now := &f.current.Summary
	shed := now.RejectedByCode[lever.Router(f.given).Refusal(servers.RouterFull).Status]
	if shed > 0 && !f.limit.InFront() {
		r.add(warn.RouterCapBinds, "The router's cap of %s rejects %s %s before they reach the engine's queue.",
			places, units.Count(shed), evaluate.Counted(now))
	}
}

// presentRefill is how many places a second the given router adds beyond its cap.
func (f *findings) presentRefill() float64 {
	given := f.given.Router
	switch {
	case given.Kind == "":
		return given.RefillPerS
	case lever.Router(f.given).Routing.HardCap:
		return 0
	default:
		return cmp.Or(given.RefillPerS, float64(given.MaxConcurrentRequests))
	}
}

// reviewCacheStarts finds what would stop the server.
func (f *findings) reviewCacheStarts(r *review, h HiCache) {
	t, flag := f.tier, f.engine().NameOf(hosttier.SizeKey)
	if refusal := t.Refusal(); refusal != "" {
		r.add(warn.HiCacheSizeRefused, "%s %s stops the server from starting: %s.",
			flag, plainNumber(t.AskedGB()), refusal)
	}
	if !t.Overflows() {
		return
	}
	asks := "it asks for " + units.GB(t.PresentGB())
	if h.Ranks > 1 {
		asks = fmt.Sprintf("each rank pins its own %s, so %d ranks ask for %s",
			units.GB(t.PresentGB()/float64(h.Ranks)), h.Ranks, units.GB(t.PresentGB()))
	}
	keptFree := ""
	if t.KeptFreeGB() > f.given.Host.ReserveGB {
		keptFree = fmt.Sprintf(", as %s keeps %s free", f.engine().Title, units.GB(t.KeptFreeGB()))
	}
	r.add(warn.HiCacheDoesNotFit, "The cache does not fit: %s, and %s of the host's %s is usable%s.%s",
		asks, units.GB(h.UsableGB), units.GB(f.given.Host.MemoryGB), keptFree, f.mostThatFits())
}

func (f *findings) mostThatFits() string {
	steps, _ := f.tier.Ceiling()
	_, value := f.tier.Setting(steps)
	switch {
	case steps == 0 || f.tier.Sizing == hosttier.NoFlag:
		return ""
	case f.tier.Sizing == hosttier.ByRatio:
		return " At most a ratio of " + plainNumber(value) + " fits."
	case f.tier.Rules.PerRank:
		return fmt.Sprintf(" At most %s %s a rank fits.", plainNumber(value), f.tier.Rules.Unit)
	default:
		return fmt.Sprintf(" At most %s %s fits.", plainNumber(value), f.tier.Rules.Unit)
	}
}

func (f *findings) reviewCacheSize(r *review, a *Advice) {
	h, tokens := a.HiCache, f.tier.PresentTokens()
	mirrorsGPU := f.given.HiCache.WritePolicy != writeBack && !f.tier.Rules.WholeCopies
	enough := f.tier.Tokens(max(f.cache.Steps, f.cache.Wanted))
	switch {
	case mirrorsGPU && tokens > 0 && tokens <= h.DeviceTokens:
		r.add(warn.HiCacheBelowGPUPool,
			"The host tier holds %s tokens, no more than the GPU's %s. "+
				"It keeps a copy of what the GPU has, so it adds nothing.",
			units.Count(tokens), units.Count(h.DeviceTokens))
	case f.cache.Reason.Useless() && !f.curve.Blind():
		r.add(warn.HiCacheUseless,
			"%s does not help this traffic: it would save %s of prefill, and it lets no more requests run at once.",
			capital(f.tier.Name()), units.Share(h.Saving))
	case f.cache.Steps > 0 && tokens > 0 && tokens < enough:
		r.add(warn.HiCacheTooSmall, "The host tier of %s tokens gives a hit rate of %s, against %s with this plan.",
			units.Count(tokens), units.Share(a.Current.HitRate), units.Share(a.Predicted.HitRate))
	case enough > 0 && tokens > largeTier*enough:
		r.add(warn.HiCacheTooLarge, "The host tier holds %s tokens, where %s gain nearly as much.",
			units.Count(tokens), units.Count(enough))
	}
}
