package engine

import (
	"slices"
	"time"
)

// The defaults of sglang-router's cache_aware policy.
const (
	cacheThreshold = 0.3
	balanceAbs     = 64
	balanceRel     = 1.5
	routerMemory   = 1 << 18 // segments remembered per replica
)

type router struct {
	places   float64
	refilled time.Duration
	queue    []*Request
	turn     int
}

// replica is one server: an HTTP front end and its DP ranks.
type replica struct {
	workers   []*worker
	turn      int
	inFlight  int
	backlog   int
	tokenized time.Duration
	sent      map[uint64]bool // segments that the router has sent here
}

// enter puts a new request through the router's limiter.
func (e *Engine) enter(r *Request) {
	cfg := &e.cfg.Router
	switch {
	case cfg.MaxConcurrent == 0 || len(e.router.queue) == 0 && e.takePlace():
		e.route(r)
	case len(e.router.queue) < cfg.QueueSize:
		r.stage = atRouter
		e.router.queue = append(e.router.queue, r)
		if cfg.QueueTimeout > 0 {
			e.after(e.now+cfg.QueueTimeout, routerExpires, r)
		}
		if len(e.router.queue) == 1 {
			e.awaitRefill()
		}
	default:
		e.end(r, Rejected, RouterFull)
	}
}

func (e *Engine) takePlace() bool {
	e.addPlaces(0)
	if e.router.places < 1 {
		return false
	}
	e.router.places--
	return true
}

func (e *Engine) addPlaces(n float64) {
	rt, cfg := &e.router, &e.cfg.Router
	rt.places = min(rt.places+n+cfg.RefillPerS*(e.now-rt.refilled).Seconds(), float64(cfg.MaxConcurrent))
	rt.refilled = e.now
}

func (e *Engine) awaitRefill() {
	if rate := e.cfg.Router.RefillPerS; rate > 0 {
		e.timers.push(timer{at: e.now + duration(max(1-e.router.places, 0)/rate) + 1, kind: routerFrees})
	}
}

func (e *Engine) drainRouter() {
	drained := false
	for len(e.router.queue) > 0 && e.takePlace() {
		r := e.router.queue[0]
		e.router.queue = e.router.queue[1:]
		e.route(r)
		drained = true
	}
	if drained && len(e.router.queue) > 0 {
		e.awaitRefill()
	}
}

func (e *Engine) leaveRouter(r *Request, kind EventKind, cause Cause) {
	i := slices.Index(e.router.queue, r)
	e.router.queue = slices.Delete(e.router.queue, i, i+1)
	e.end(r, kind, cause)
}

// uncount gives back r's places in the router and its replica.
func (e *Engine) uncount(r *Request) {
	if !r.counted {
		return
	}
	r.counted = false
	r.replica.inFlight--
	if !r.started {
		r.replica.backlog -= r.PromptTokens
	}
	if e.cfg.Router.MaxConcurrent > 0 {
		e.addPlaces(1)
		if len(e.router.queue) > 0 {
			e.timers.push(timer{at: e.now, kind: routerFrees})
		}
	}
}

// route sends r to a replica, which may refuse it.
func (e *Engine) route(r *Request) {
	p := e.pickReplica(r)
	full := e.cfg.MaxInFlight > 0 && p.inFlight >= e.cfg.MaxInFlight
	behind := e.cfg.MaxBacklogTokens > 0 && p.backlog >= e.cfg.MaxBacklogTokens
	r.replica, r.counted, r.stage = p, true, inFrontend
	p.inFlight++
	p.backlog += r.PromptTokens
	switch {
	case full:
		e.end(r, Rejected, InFlightFull)
		return
	case behind:
		e.end(r, Rejected, BacklogFull)
		return
	}
	r.worker = p.pickWorker(e.cfg.Scheduler)
	r.worker.assigned++
	p.tokenized = max(p.tokenized, e.now) + duration(e.cfg.Costs.Tokenize*float64(r.PromptTokens))
	if at := p.tokenized + duration(e.cfg.Costs.Latency); at > e.now {
		e.after(at, reachesScheduler, r)
	} else {
		e.deliver(r)
	}
}

// deliver hands r to a scheduler: in PD mode, first to a decode rank's.
func (e *Engine) deliver(r *Request) {
	switch {
	case r.worker.bounded && r.PromptTokens >= e.cfg.DeviceTokens:
		e.end(r, Rejected, TooLong)
	case len(e.decoders) > 0:
		leastOf(e.decoders, 0, func(d *decodeRank) int { return len(d.queue) + d.holding }).reserve(r)
	default:
		r.worker.receive(r)
	}
}

func (p *replica) pickWorker(s Scheduler) *worker {
	p.turn++
	if s == VLLM {
		return leastOf(p.workers, p.turn-1, func(w *worker) int { return w.assigned })
	}
	return p.workers[(p.turn-1)%len(p.workers)]
}

func (e *Engine) pickReplica(r *Request) *replica {
	turn := e.router.turn
	e.router.turn++
	if len(e.replicas) == 1 || e.cfg.Router.Routing == RoundRobin {
		return e.replicas[turn%len(e.replicas)]
	}
	choice := leastOf(e.replicas, turn, func(p *replica) int { return p.inFlight })
	if e.cfg.Router.Routing == LeastLoaded {
		return choice
	}
	low, high := choice.inFlight, leastOf(e.replicas, 0, func(p *replica) int { return -p.inFlight }).inFlight
	if high-low <= balanceAbs || float64(high) <= balanceRel*float64(low) {
		best := leastOf(e.replicas, turn, func(p *replica) int { return -p.matched(r) })
		if float64(best.matched(r)) > cacheThreshold*float64(r.PromptTokens) {
			choice = best
		}
	}
	if choice.sent == nil || len(choice.sent) > routerMemory {
		choice.sent = map[uint64]bool{}
	}
	for _, s := range r.Prompt {
		choice.sent[s.ID] = true
	}
	return choice
}

func (p *replica) matched(r *Request) (tokens int) {
	for _, s := range r.Prompt {
		if !p.sent[s.ID] {
			break
		}
		tokens += s.Tokens
	}
	return tokens
}

// leastOf returns the item of least cost, looking from start so that ties rotate.
func leastOf[T any](items []T, start int, cost func(T) int) T {
	best := items[start%len(items)]
	least := cost(best)
	for i := 1; i < len(items); i++ {
		item := items[(start+i)%len(items)]
		if c := cost(item); c < least {
			best, least = item, c
		}
	}
	return best
}
