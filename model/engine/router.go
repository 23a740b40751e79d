package engine

import (
	"math"
	"slices"

	"github.com/spillway-llm/spillway/model/engine/internal/route"
)

// router takes a request through its limiters to a replica, and tries again if the
// replica refuses.
type router struct {
	e        *Engine
	cfg      *Router
	limiters [2]limiter
}

// The limiters, in the order in which a request meets them.
const (
	allRequests = iota
	prefillOnly
)

func (rt *router) init(e *Engine) {
	cfg := &e.cfg.Router
	rt.e, rt.cfg = e, cfg
	rt.limiters[allRequests] = limiter{
		e: e, index: allRequests, capacity: cfg.MaxConcurrent, places: float64(cfg.MaxConcurrent),
		refill: cfg.RefillPerS, hard: cfg.HardCap, queueSize: cfg.QueueSize, timeout: cfg.QueueTimeout,
		stage: atRouter, expires: limiterExpires, full: RouterFull,
		pass: func(r *Request) {
			r.inRouter = true
			rt.dispatch(r)
		},
	}
	rt.limiters[prefillOnly] = limiter{
		e: e, index: prefillOnly, hard: true, queueSize: cfg.PrefillQueueSize, timeout: cfg.PrefillQueueTimeout,
		stage: atPrefillLimit, expires: prefillLimitExpires, full: PrefillFull,
		pass: func(r *Request) {
			r.inPrefillLimit = true
			rt.send(r)
		},
	}
}

func (rt *router) enter(r *Request) {
	if rt.cfg.MaxConcurrent > 0 && !r.Ghost {
		rt.limiters[allRequests].enter(r)
	} else {
		rt.dispatch(r)
	}
}

// dispatch starts a try for a request that has its place in the router.
func (rt *router) dispatch(r *Request) {
	if rt.cfg.MaxPrefilling > 0 && !r.Ghost {
		rt.limiters[prefillOnly].enter(r)
	} else {
		rt.send(r)
	}
}

// setPrefillReplicas gives the limit on prefills the room of so many replicas. With
// none, requests pass it and find that out.
func (rt *router) setPrefillReplicas(replicas int) {
	l := &rt.limiters[prefillOnly]
	l.capacity = max(replicas, 1) * rt.cfg.MaxPrefilling
	l.wake()
}

func (rt *router) send(r *Request) {
	e := rt.e
	r.stage = inFrontend
	to := e.prefill.pick(r, rt.avoids(r))
	var decodeTo *replica
	if e.isPD() {
		decodeTo = e.decode.pick(r, nil)
	}
	if to == nil || e.isPD() && decodeTo == nil {
		e.refuse(r, NoReplica)
		return
	}
	if decodeTo != nil {
		decodeTo.assignDecoder(r)
	}
	to.accept(r)
}

// avoids returns the test for replicas that r should not go to, or nil if there are none.
func (rt *router) avoids(r *Request) func(*route.Target) bool {
	avoidsTried := rt.cfg.Retry.AvoidsTried && len(r.refusers) > 0
	most := rt.cfg.MaxPrefilling
	switch {
	case most > 0:
		return func(t *route.Target) bool { return t.Load() >= most }
	case avoidsTried:
		return func(t *route.Target) bool { return slices.Contains(r.refusers, t) }
	}
	return nil
}

// leave ends a request that has not reached a replica.
func (rt *router) leave(r *Request, cause Cause) {
	for i := range rt.limiters {
		if l := &rt.limiters[i]; l.stage == r.stage {
			l.queue.remove(r)
		}
	}
	rt.e.end(r, Rejected, cause)
}

// prefillDone gives back the places that r holds until its prefill replica has answered.
func (rt *router) prefillDone(r *Request) {
	if r.inReplica {
		r.inReplica = false
		r.replica.pool.picker.Done(&r.replica.target)
		if !r.started {
			r.replica.backlog[r.process] -= r.PromptTokens
		}
	}
	if r.inPrefillLimit {
		r.inPrefillLimit = false
		rt.limiters[prefillOnly].give()
	}
}

// endTry gives back the places that r holds for one try.
func (rt *router) endTry(r *Request) {
	rt.prefillDone(r)
	if r.inDecodeReplica {
		r.inDecodeReplica = false
		r.decodeReplica.pool.picker.Done(&r.decodeReplica.target)
	}
}

// forget gives back all of r's places.
func (rt *router) forget(r *Request) {
	rt.endTry(r)
	if r.inRouter {
		r.inRouter = false
		rt.limiters[allRequests].give()
	}
}

// retries takes note of a refusal, and reports whether r will be tried again. Once a
// reply has begun, the router sees no status and cannot take it back.
func (rt *router) retries(r *Request, cause Cause) bool {
	if r.started || r.Ghost {
		return false
	}
	var refuser *route.Target
	if r.replica != nil {
		refuser = &r.replica.target
		counted := rt.cfg.Breaker.OncePerRequest && slices.Contains(r.refusers, refuser)
		if rt.cfg.Breaker.Causes.has(cause) && !counted {
			r.replica.refused()
		}
	}
	retry := &rt.cfg.Retry
	if !retry.Causes.has(cause) || len(r.refusers)+1 >= retry.Attempts {
		return false
	}
	wait := min(retry.Backoff.Seconds()*math.Pow(retry.Growth, float64(len(r.refusers))), retry.MaxBackoff.Seconds())
	wait *= 1 + retry.Jitter*(2*rt.e.rng.Float64()-1)

	r.refusers = append(r.refusers, refuser)
	rt.endTry(r)
	rt.e.leaveRanks(r)
	rt.e.beginTry(r)
	r.stage, r.Generated = backingOff, 0
	rt.e.at(rt.e.now+duration(wait), backoffEnds, r)
	return true
}
