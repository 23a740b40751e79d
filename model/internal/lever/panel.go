// Package lever knows which settings of a deployment advice may change, and to what. It simulates nothing.
//
// panel.go lists the settings, and keeps a changed deployment consistent. limits.go has the levers that bound
// admission, and shapes.go those that change how admitted requests are served.
package lever

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
)

// The deployment keys that advice may set.
const (
	QueuedRequests = "max_queued_requests"
	QueuedTokens   = "max_queued_tokens"
	WaitingTimeout = "waiting_timeout"
	Slots          = "max_running_requests"
	DecodeSlots    = "decode.max_running_requests"
	Chunk          = "prefill.chunk_tokens"
	MixedChunk     = "mixed_chunk"
	SchedulePolicy = "schedule_policy"
	Priorities     = "priority_scheduling"
	TenantCaps     = "tenants"
	HostCache      = "hicache"

	RouterPolicy        = "router.policy"
	RouterCap           = "router.max_concurrent_requests" // requests in flight, until their last token
	RouterRefill        = "router.refill_per_s"
	RouterQueue         = "router.queue_size"
	RouterQueueTimeout  = "router.queue_timeout"
	PrefillCap          = "router.prefill_max_inflight" // requests on each prefill server
	PrefillQueue        = "router.prefill_queue_size"   // requests that wait for whichever prefill server is free
	PrefillQueueTimeout = "router.prefill_queue_timeout"
	RouterAttempts      = "router.attempts"
	RouterNoBreaker     = "router.no_breaker"

	// RouterLimits stands for all of a router's caps and queues, which make sense only together.
	RouterLimits = "router"
)

// slowestRefill is the nearest that a token bucket comes to a cap. Its flag takes whole numbers, and reads 0 as unset.
const slowestRefill = 1

// part is a setting that can be changed, and changed back, by itself.
type part struct {
	key  string
	copy func(to, from *deploy.Deployment)
}

var parts = []part{
	{QueuedRequests, func(to, from *deploy.Deployment) { to.MaxQueuedRequests = from.MaxQueuedRequests }},
	{QueuedTokens, func(to, from *deploy.Deployment) { to.MaxQueuedTokens = from.MaxQueuedTokens }},
	{WaitingTimeout, func(to, from *deploy.Deployment) { to.WaitingTimeout = from.WaitingTimeout }},
	{Slots, func(to, from *deploy.Deployment) { to.MaxRunningRequests = from.MaxRunningRequests }},
	{DecodeSlots, func(to, from *deploy.Deployment) { to.Decode.MaxRunningRequests = from.Decode.MaxRunningRequests }},
	{Chunk, func(to, from *deploy.Deployment) { to.Prefill.ChunkTokens = from.Prefill.ChunkTokens }},
	{MixedChunk, func(to, from *deploy.Deployment) { to.MixedChunk = from.MixedChunk }},
	{SchedulePolicy, func(to, from *deploy.Deployment) { to.SchedulePolicy = from.SchedulePolicy }},
	{Priorities, copyPriorities},
	{TenantCaps, copyTenantCaps},
	{HostCache, func(to, from *deploy.Deployment) { to.HiCache = from.HiCache }},
	{RouterPolicy, func(to, from *deploy.Deployment) { to.Router.Policy = from.Router.Policy }},
	{RouterLimits, func(to, from *deploy.Deployment) { copyRouterLimits(&to.Router, &from.Router) }},
}

// admission lists the parts by which a deployment sheds.
var admission = []string{QueuedRequests, QueuedTokens, WaitingTimeout, RouterLimits}

func copyRouterLimits(to, from *deploy.Router) {
	to.MaxConcurrentRequests, to.RefillPerS = from.MaxConcurrentRequests, from.RefillPerS
	to.QueueSize, to.QueueTimeout = from.QueueSize, from.QueueTimeout
	to.PrefillMaxInflight = from.PrefillMaxInflight
	to.PrefillQueueSize, to.PrefillQueueTimeout = from.PrefillQueueSize, from.PrefillQueueTimeout
}

// Panel is the levers of one deployment, for one workload.
type Panel struct {
	// Present is the deployment as it is, less what does nothing and what stops it from starting.
	Present *deploy.Deployment
	*evaluate.Workload
}

// Changes lists the settings in which d differs from the present deployment.
func (p *Panel) Changes(d *deploy.Deployment) (keys []string) {
	for _, part := range parts {
		if p.differs(d, part.key) {
			keys = append(keys, part.key)
		}
	}
	return keys
}

// Reshapes counts those of some Changes that alter how admitted requests are scheduled.
func Reshapes(changes []string) (n int) {
	for _, key := range changes {
		if !Admits(key) && key != HostCache {
			n++
		}
	}
	return n
}

func (p *Panel) differs(d *deploy.Deployment, keys ...string) bool {
	if slices.Equal(keys, []string{RouterPolicy}) { // it may be stated only to keep it as it is
		return d.Replicas > 1 && PolicyOf(d) != PolicyOf(p.Present)
	}
	return !reflect.DeepEqual(d, copied(d, p.Present, keys...))
}

func copied(to, from *deploy.Deployment, keys ...string) *deploy.Deployment {
	c := to.Clone()
	for _, part := range parts {
		if slices.Contains(keys, part.key) {
			part.copy(c, from)
		}
	}
	return c
}

// Undo returns d with one of its Changes taken back.
func (p *Panel) Undo(d *deploy.Deployment, key string) *deploy.Deployment {
	return p.Edit(copied(d, p.Present, key), func(*deploy.Deployment) {})
}

// Edit returns a changed copy of d, with what the change needs of the router.
func (p *Panel) Edit(d *deploy.Deployment, change func(*deploy.Deployment)) *deploy.Deployment {
	c := d.Clone()
	change(c)
	p.settleRouter(c)
	return c
}

// settleRouter derives the router's other keys from the changes, so that they go when a change is undone.
func (p *Panel) settleRouter(d *deploy.Deployment) {
	r, was := &d.Router, &p.Present.Router
	r.Kind, r.Attempts, r.NoBreaker, r.RetryAfter = was.Kind, was.Attempts, was.NoBreaker, was.RetryAfter
	// A router whose flags are printed must be named, so that its rules are simulated.
	if p.differs(d, RouterPolicy) {
		r.Kind = p.routerFor(r.Policy).Name
	} else {
		r.Policy = was.Policy
	}
	router := Router(d)
	if p.differs(d, RouterLimits) && limitsInFront(d) {
		shedIn(router, r)
	}
	// Naming it must not bring in its default policy unsaid.
	if r.Kind != was.Kind && r.Policy == "" && d.Replicas > 1 {
		r.Policy = PolicyOf(p.Present)
	}
	// A router's retries and breaker take the engine's rejections for failures.
	newlySheds := p.differs(d, QueuedRequests, QueuedTokens, WaitingTimeout) && limitsInEngine(d)
	if newlySheds && r.Kind != "" && router.Takes(RouterAttempts) {
		r.Attempts, r.NoBreaker = 1, true
	}
}

func shedIn(router *servers.Profile, r *deploy.Router) {
	if router.Takes(RouterCap) {
		r.Kind = router.Name
		r.Attempts = 1 // a request keeps its place while it is retried, and the retries add to the load
	}
	if r.MaxConcurrentRequests > 0 {
		r.RetryAfter = cmp.Or(r.RetryAfter, router.Refusal(servers.RouterFull).RetryAfter)
	}
}

// Engine is the profile of the engine of d, at its release.
func Engine(d *deploy.Deployment) *servers.Profile { return servers.Engine(d.Engine, d.EngineVersion) }

// Router is the router that d names, or else the one that usually stands before its engine.
func Router(d *deploy.Deployment) *servers.Profile {
	return Engine(d).Router(d.Router.Kind, d.Router.Version, false)
}

// HardCapRouter is a router whose flags cap the requests in flight for good.
func HardCapRouter() *servers.Profile {
	all := servers.All()
	return all[slices.IndexFunc(all, func(p *servers.Profile) bool { return p.Routing.HardCap && p.Takes(RouterCap) })]
}

// Leaks reports whether the cap of d is a token bucket. However slow its refill, requests then pile up for as long as
// an overload lasts.
func Leaks(d *deploy.Deployment) bool {
	return d.Router.MaxConcurrentRequests > 0 && !Router(d).Routing.HardCap
}

// Sealed returns a copy of d that sheds nothing, and whose router would hold a cap.
func Sealed(d *deploy.Deployment) *deploy.Deployment {
	c := Lifted(d)
	if router := Router(d); !router.Routing.HardCap {
		c.Router.Policy = cmp.Or(d.Router.Policy, router.Routing.DefaultPolicy)
		c.Router.Kind, c.Router.Version, c.Router.Attempts = "", "", 0
	}
	return c
}

// Lifted returns a copy of d that sheds nothing.
func Lifted(d *deploy.Deployment) *deploy.Deployment {
	return copied(d, &deploy.Deployment{}, admission...)
}

// Enforced returns a copy of d without the limits that its engine ignores or lacks.
func Enforced(d *deploy.Deployment) *deploy.Deployment {
	c, engine := d.Clone(), Engine(d)
	if engine.QueueLimit(d.Mode == deploy.PD) == servers.NoQueueLimit {
		c.MaxQueuedRequests = 0
	}
	if !engine.Limits.Tokens {
		c.MaxQueuedTokens = 0
	}
	return c
}

// IsOpen reports whether nothing bounds the queues of d.
func IsOpen(d *deploy.Deployment) bool { return !limitsInEngine(Enforced(d)) && !limitsInFront(d) }

func limitsInEngine(d *deploy.Deployment) bool {
	return d.MaxQueuedRequests > 0 || d.MaxQueuedTokens > 0 || d.WaitingTimeout > 0
}

func limitsInFront(d *deploy.Deployment) bool {
	return d.Router.MaxConcurrentRequests > 0 || d.Router.PrefillMaxInflight > 0
}
