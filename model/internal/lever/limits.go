package lever

import (
	"math"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
)

const (
	// mostQueued is the most requests, over all queues, that a limit may let wait.
	mostQueued = 1_000_000
	// heldWithoutTarget is a queue, for each rank, that is long enough to show what a limit does.
	heldWithoutTarget = 16

	// LikelyWait is the share of a target that is usually left for the queue. The rest is the request's own time.
	LikelyWait = 0.7
	// finestTimeout is about what a scheduler can tell apart, since it looks at its queue once a pass.
	finestTimeout = 0.01

	// slowStep is a decode step on a large model under load.
	slowStep = 50 * time.Millisecond
)

// Limit is a lever with a number. For those that bound admission, a larger one lets more wait.
type Limit struct {
	Key string
	// Guess is where a search starts. Values are whole multiples of Grain, up to Most.
	Guess, Grain, Most float64

	panel *Panel
	get   func(*deploy.Deployment) float64
	set   func(*deploy.Deployment, float64)
}

// Get returns the value that d has, or 0.
func (l Limit) Get(d *deploy.Deployment) float64 { return l.get(d) }

// With returns a copy of d with that value.
func (l Limit) With(d *deploy.Deployment, value float64) *deploy.Deployment {
	return l.panel.Edit(d, func(c *deploy.Deployment) { l.set(c, value) })
}

// InFront reports whether a router or a proxy enforces the limit.
func (l Limit) InFront() bool { return strings.HasPrefix(l.Key, RouterLimits+".") }

// Joins reports whether the limit can stand beside those of d. One in the router would replace the router's others.
func (l Limit) Joins(d *deploy.Deployment) bool { return !l.InFront() || !limitsInFront(d) }

// Lift returns a copy of d that sheds nothing.
func (p *Panel) Lift(d *deploy.Deployment) *deploy.Deployment {
	return p.Edit(Lifted(d), func(*deploy.Deployment) {})
}

// Limits lists the ways in which d can bound admission, the usual one first. Full is d, or one like it, in overload.
func (p *Panel) Limits(d *deploy.Deployment, full *evaluate.Stress) (limits []Limit) {
	engine, router, pd := Engine(d), Router(d), d.Mode == deploy.PD
	b := p.budget(d, full)
	add := func(possible bool, l Limit) {
		if possible && (!CountsDecoding(d, l.Key) || !p.DecodeIsUnknown()) {
			limits = append(limits, l)
		}
	}
	// A PD cluster must shed before either side starts work.
	inEngine := !pd && engine.Takes(QueuedRequests)
	add(inEngine, b.queuedRequests())
	add(!pd && engine.Takes(QueuedTokens), b.queuedTokens())
	add(!pd && engine.Takes(WaitingTimeout), b.waitingTimeout())

	hasRouter := !inEngine || p.Present.Router.Kind != ""
	add(hasRouter, b.routerCap())
	add(hasRouter && router.Routing.QueueBoundsWaiters && router.Takes(RouterQueueTimeout), b.routerQueue())
	add(pd && router.Takes(PrefillCap), b.prefillCap())
	add(pd && router.Takes(PrefillCap), b.prefillQueueTimeout())
	add(pd && router.Takes(PrefillCap) && d.Replicas > 1, b.prefillQueue()) // before one server, the cap is the same
	return limits
}

// Usual is the limit on requests that suits d: the engine's own where it has one, or else a cap in front of it.
func (p *Panel) Usual(d *deploy.Deployment, full *evaluate.Stress) Limit {
	if d.Mode != deploy.PD && Engine(d).Takes(QueuedRequests) {
		return p.budget(d, full).queuedRequests()
	}
	return p.Cap(d, full)
}

// Counting is the limit on requests that d has, or else the usual one.
func (p *Panel) Counting(d *deploy.Deployment, full *evaluate.Stress) Limit {
	b, r := p.budget(d, full), &d.Router
	switch {
	case d.MaxQueuedRequests > 0:
		return b.queuedRequests()
	case r.PrefillMaxInflight > 0 && r.PrefillQueueSize > 0:
		return b.count(PrefillQueue, b.queued, 1, prefillQueueOf)
	case r.PrefillMaxInflight > 0:
		return b.prefillCap()
	case r.MaxConcurrentRequests > 0 && r.QueueSize > 0:
		return b.count(RouterCap, b.decoding, 1, routerCapOf)
	case r.MaxConcurrentRequests > 0:
		return b.routerCap()
	default:
		return p.Usual(d, full)
	}
}

// Cap is the cap on requests in flight, which any proxy can enforce.
func (p *Panel) Cap(d *deploy.Deployment, full *evaluate.Stress) Limit {
	return p.budget(d, full).routerCap()
}

// CountsDecoding reports whether a limit of d counts requests until their last token.
func CountsDecoding(d *deploy.Deployment, key string) bool {
	inEngine := key == QueuedRequests && Engine(d).Limits.Queue == servers.UnfinishedPerServer
	return inEngine || key == RouterCap || key == RouterQueueTimeout
}

// DecodeIsUnknown reports whether the deployment lacks the cost of decoding, and the workload needs it. It does not
// if even a slow server would end a reply before it has prefilled the next request.
func (p *Panel) DecodeIsUnknown() bool {
	replying := (p.OutputTokens - 1) * slowStep.Seconds()
	return !HasDecodeCost(p.Present) && replying > p.NewTokens/p.Present.Prefill.TokensPerS
}

// HasDecodeCost reports whether d says anything of what a decode step takes.
func HasDecodeCost(d *deploy.Deployment) bool { return d.Decode.Step > 0 || hasBatchCost(d) }

func hasBatchCost(d *deploy.Deployment) bool {
	return d.Decode.PerRootRequest+d.Decode.PerRequest+d.Decode.Per1KTokens > 0
}

// budget is what the first guesses at the limits of a deployment rest on.
type budget struct {
	*Panel
	d        *deploy.Deployment
	wait     float64 // seconds that a request may likely queue
	capacity float64 // requests a second
	queued   float64 // requests, over all queues, that take that long to drain
	decoding float64 // requests that the full deployment has past their first token
	busy     int     // requests before their first token that keep one server's prefill busy
}

func (p *Panel) budget(d *deploy.Deployment, full *evaluate.Stress) budget {
	b := budget{Panel: p, d: d, wait: LikelyWait * p.Targets.Waits().Tightest(), capacity: full.Capacity}
	b.queued = b.capacity * b.wait
	if b.wait == 0 {
		b.queued = float64(heldWithoutTarget * d.Ranks())
	}
	b.decoding = b.capacity * (full.Summary.E2E.Mean - full.Summary.TTFT.Mean)
	b.busy = p.Measure(d).Busy * max(1, d.DP)
	return b
}

func (b budget) replicas() float64 { return float64(max(1, b.d.Replicas)) }

// count makes a limit on the requests in each of so many queues, which hold about total together.
func (b budget) count(key string, total, queues float64, field func(*deploy.Deployment) *int) Limit {
	return Limit{
		Key: key, Guess: total / queues, Grain: 1, Most: mostQueued / queues, panel: b.Panel,
		get: func(d *deploy.Deployment) float64 { return float64(*field(d)) },
		set: func(d *deploy.Deployment, n float64) { *field(d) = int(n) },
	}
}

// timeout makes a limit on the seconds in a queue. Beyond the loosest target it could only keep what is lost already.
func (b budget) timeout(key string, grain float64, field func(*deploy.Deployment) *time.Duration) Limit {
	return Limit{
		Key: key, Guess: b.wait, Grain: grain, Most: max(grain, b.Targets.Waits().Loosest()), panel: b.Panel,
		get: func(d *deploy.Deployment) float64 { return field(d).Seconds() },
		set: func(d *deploy.Deployment, s float64) { *field(d) = duration(s) },
	}
}

func duration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
}

func (b budget) queuedRequests() Limit {
	field := func(d *deploy.Deployment) *int { return &d.MaxQueuedRequests }
	if CountsDecoding(b.d, QueuedRequests) {
		return b.count(QueuedRequests, b.queued+b.decoding, b.replicas(), field)
	}
	return b.count(QueuedRequests, b.queued, float64(b.d.Ranks()), field)
}

func (b budget) queuedTokens() Limit {
	processes := b.replicas() * float64(Engine(b.d).APIServers(b.d.APIServers, b.d.DP))
	l := b.count(QueuedTokens, b.queued, processes, func(d *deploy.Deployment) *int { return &d.MaxQueuedTokens })
	l.Guess, l.Most = l.Guess*b.PromptTokens, min(l.Most*b.PromptTokens, math.MaxInt32)
	// A power of ten that is at most a tenth of a prompt: fine enough, and a round number to print.
	l.Grain = math.Pow(10, max(0, math.Floor(math.Log10(b.PromptTokens))-1))
	return l
}

func (b budget) waitingTimeout() Limit {
	return b.timeout(WaitingTimeout, finestTimeout, func(d *deploy.Deployment) *time.Duration {
		return &d.WaitingTimeout
	})
}

// inRouter makes l replace the router's other limits. With gives those that go with a value of it.
func inRouter(l Limit, with func(d *deploy.Deployment, value float64)) Limit {
	set := l.set
	l.set = func(d *deploy.Deployment, value float64) {
		copyRouterLimits(&d.Router, &deploy.Router{})
		if value > 0 {
			set(d, value)
			with(d, value)
		}
	}
	return l
}

// unqueued makes l read as unset beside a queue, whose own lever then stands for both.
func unqueued(l Limit) Limit {
	get := l.get
	l.get = func(d *deploy.Deployment) float64 {
		if d.Router.QueueSize+d.Router.PrefillQueueSize > 0 {
			return 0
		}
		return get(d)
	}
	return l
}

func routerCapOf(d *deploy.Deployment) *int    { return &d.Router.MaxConcurrentRequests }
func prefillQueueOf(d *deploy.Deployment) *int { return &d.Router.PrefillQueueSize }

func (b budget) routerCap() Limit {
	l := b.count(RouterCap, b.queued+b.decoding, 1, routerCapOf)
	return unqueued(inRouter(l, func(d *deploy.Deployment, _ float64) {
		if Leaks(d) {
			d.Router.RefillPerS = slowestRefill
		}
	}))
}

// routerQueue is a waiting time-out for an engine that has none: the cap only just keeps the servers full, and all
// others wait in the router. Its flag takes whole seconds.
func (b budget) routerQueue() Limit {
	l := b.timeout(RouterQueueTimeout, 1, func(d *deploy.Deployment) *time.Duration { return &d.Router.QueueTimeout })
	return inRouter(l, func(d *deploy.Deployment, seconds float64) {
		d.Router.MaxConcurrentRequests = int(math.Ceil(b.decoding + float64(b.busy)*b.replicas()))
		d.Router.QueueSize = b.waitingWithin(seconds)
	})
}

// waitingWithin is a queue that an overload fills about as its time-out starts to act. A longer one would only turn
// quick rejections into slow ones.
func (b budget) waitingWithin(seconds float64) int {
	return int(math.Ceil(evaluate.OverloadFactor * b.capacity * seconds))
}

func (b budget) prefillCap() Limit {
	l := b.count(PrefillCap, b.queued, b.replicas(), func(d *deploy.Deployment) *int {
		return &d.Router.PrefillMaxInflight
	})
	return unqueued(inRouter(l, func(*deploy.Deployment, float64) {}))
}

// prefillQueue gives each server only what keeps it busy. All others wait in one queue, so that none is stuck behind
// a long prompt while another server is free. A request that has waited for the loosest target cannot be in time.
func (b budget) prefillQueue() Limit {
	l := b.count(PrefillQueue, b.queued, 1, prefillQueueOf)
	return inRouter(l, func(d *deploy.Deployment, _ float64) {
		d.Router.PrefillMaxInflight, d.Router.PrefillQueueTimeout = b.busy, b.longestWait()
	})
}

func (b budget) longestWait() time.Duration { return duration(math.Ceil(b.Targets.Waits().Loosest())) }

// prefillQueueTimeout is the same queue, bounded by time, which suits prompts of varied length.
func (b budget) prefillQueueTimeout() Limit {
	l := b.timeout(PrefillQueueTimeout, 1, func(d *deploy.Deployment) *time.Duration {
		return &d.Router.PrefillQueueTimeout
	})
	get := l.get
	l.get = func(d *deploy.Deployment) float64 {
		if d.Router.PrefillQueueSize != b.waitingWithin(get(d)) {
			return 0 // the queue's size is what bounds it
		}
		return get(d)
	}
	return inRouter(l, func(d *deploy.Deployment, seconds float64) {
		d.Router.PrefillMaxInflight, d.Router.PrefillQueueSize = b.busy, b.waitingWithin(seconds)
	})
}
