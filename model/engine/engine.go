package engine

import (
	"math"
	"time"
)

// Engine is a simulated server. It is not safe for concurrent use, and the times
// given to it must not fall.
type Engine struct {
	cfg      Config
	emit     func(Event)
	now      time.Duration
	timers   timers
	router   router
	replicas []*replica
	workers  []*worker
	decoders []*decodeRank
	load     Load
	epoch    uint64
	admitted int64
	noDecode bool
}

// New returns an idle server that reports to emit, which must not call it back.
func New(cfg Config, emit func(Event)) *Engine {
	cfg.Replicas, cfg.Ranks, cfg.PageTokens = max(cfg.Replicas, 1), max(cfg.Ranks, 1), max(cfg.PageTokens, 1)
	if cfg.ChunkTokens <= 0 {
		cfg.ChunkTokens = math.MaxInt32
	}
	cfg.ChunkTokens = max(cfg.ChunkTokens, cfg.PageTokens)
	if cfg.DecodeRanks > 0 {
		cfg.MaxQueued = 0
	}
	e := &Engine{cfg: cfg, emit: emit}
	e.noDecode = cfg.Costs.Step+cfg.Costs.StepRequest+cfg.Costs.StepToken == 0
	e.router.places = float64(cfg.Router.MaxConcurrent)
	for range cfg.Replicas {
		for range cfg.Ranks {
			e.workers = append(e.workers, newWorker(e, len(e.workers)))
		}
		e.replicas = append(e.replicas, &replica{workers: e.workers[len(e.workers)-cfg.Ranks:]})
	}
	for i := range cfg.DecodeRanks {
		e.decoders = append(e.decoders, &decodeRank{e: e, id: i})
	}
	return e
}

// Submit advances to now and hands the server a request.
func (e *Engine) Submit(now time.Duration, r *Request) {
	e.Advance(now)
	e.epoch++
	*r = Request{
		Prompt: r.Prompt, PromptTokens: max(r.PromptTokens, 1), OutputTokens: max(r.OutputTokens, 1),
		KnownHit: r.KnownHit, CachedTokens: r.CachedTokens, Ghost: r.Ghost, Tag: r.Tag,
		arrived: e.now, epoch: e.epoch,
	}
	if !r.KnownHit {
		r.CachedTokens = 0
	}
	e.enter(r)
}

// Cancel advances to now and says that r's client has hung up. From then on r has
// one more event, Cancelled, which may come much later. If r has ended, nothing
// happens.
func (e *Engine) Cancel(now time.Duration, r *Request) {
	e.Advance(now)
	if r.stage == ended || r.hungUp {
		return
	}
	r.hungUp = true
	if r.stage == atRouter {
		e.leaveRouter(r, Cancelled, 0)
		return
	}
	e.uncount(r)
	seen := e.now
	if poll := e.cfg.AbortPoll; poll > 0 && !r.started {
		seen = r.arrived + (e.now - r.arrived + poll - 1).Truncate(poll)
	}
	e.after(seen, hangUpSeen, r)
}

// Next returns the time of the next internal event, or false if there is none.
func (e *Engine) Next() (time.Duration, bool) {
	for len(e.timers.heap) > 0 {
		if t := &e.timers.heap[0]; e.live(t) {
			return t.at, true
		}
		e.timers.pop()
	}
	return 0, false
}

// Advance runs everything that happens up to and including now.
func (e *Engine) Advance(now time.Duration) {
	for len(e.timers.heap) > 0 && e.timers.heap[0].at <= now {
		if t := e.timers.pop(); e.live(&t) {
			e.now = max(e.now, t.at)
			e.fire(&t)
		}
	}
	e.now = max(e.now, now)
}

// Load returns the server's present state and its totals.
func (e *Engine) Load() Load {
	l := e.load
	for _, w := range e.workers {
		l.Waiting += len(w.queue)
		l.Running += w.running
		l.UsedTokens += w.cache.used()
		l.HostTokens += w.cache.host
	}
	for _, d := range e.decoders {
		l.Reserving += len(d.queue)
		l.Running += d.batch.Len()
	}
	ranks := float64(len(e.workers))
	l.PrefillTime /= ranks
	if len(e.decoders) > 0 {
		ranks = float64(len(e.decoders))
	}
	l.DecodeTime, l.SlotWait, l.KVWait = l.DecodeTime/ranks, l.SlotWait/ranks, l.KVWait/ranks
	return l
}

func (e *Engine) live(t *timer) bool {
	switch t.kind {
	case passEnds:
		return t.epoch == e.workers[t.rank].epoch
	case decodeEnds:
		return t.epoch == e.decoders[t.rank].epoch
	case routerFrees:
		return len(e.router.queue) > 0
	case roomFrees:
		return true
	}
	return t.epoch == t.request.epoch && t.request.stage != ended
}

func (e *Engine) fire(t *timer) {
	r := t.request
	switch t.kind {
	case passEnds:
		e.workers[t.rank].finishPass()
	case decodeEnds:
		e.decoders[t.rank].finishRun()
	case reachesScheduler:
		e.deliver(r)
	case transferEnds:
		e.load.Transferring--
		r.decoder.receive(r)
	case hangUpSeen:
		r.cancelled = true
		switch {
		case r.stage == reserving || r.stage == decoding && r.decoder != nil:
			r.decoder.hangUp()
		case r.stage != inFrontend && r.stage != moving:
			r.worker.hangUps = true
			r.worker.attend()
		}
	case waitExpires:
		if r.stage == waiting {
			r.worker.attend()
		}
	case routerExpires:
		if r.stage == atRouter {
			e.leaveRouter(r, Rejected, RouterTimeout)
		}
	case routerFrees:
		e.drainRouter()
	case roomFrees:
		e.decoders[t.rank].grant()
	}
}

func (e *Engine) after(at time.Duration, kind timerKind, r *Request) {
	e.timers.push(timer{at: at, kind: kind, epoch: r.epoch, request: r})
}

func (e *Engine) slowdown() float64 {
	if e.cfg.Slowdown == nil {
		return 1
	}
	return e.cfg.Slowdown(e.now)
}

func (e *Engine) notify(kind EventKind, r *Request, cause Cause) {
	if !r.hungUp {
		e.emit(Event{kind, e.now, r, cause})
	}
}

// start sends r's first token.
func (e *Engine) start(r *Request) {
	if r.counted {
		r.replica.backlog -= r.PromptTokens
	}
	r.started = true
	e.notify(FirstToken, r, 0)
}

// token delivers the token that ends a prefill, and reports whether r is complete.
func (e *Engine) token(r *Request) (complete bool) {
	r.Generated++
	if !r.started {
		e.start(r)
	} else if e.cfg.EveryToken {
		e.notify(Token, r, 0)
	}
	for e.noDecode && e.cfg.EveryToken && r.Generated < r.OutputTokens {
		r.Generated++
		e.notify(Token, r, 0)
	}
	if e.noDecode {
		r.Generated = r.OutputTokens
	}
	return r.Generated >= r.OutputTokens
}

// end is the one way out for a request.
func (e *Engine) end(r *Request, kind EventKind, cause Cause) {
	e.uncount(r)
	if r.worker != nil {
		r.worker.assigned--
	}
	if r.decoder != nil {
		r.decoder.release(r)
	}
	if r.hungUp {
		kind, cause = Cancelled, 0
	}
	r.stage = ended
	e.emit(Event{kind, e.now, r, cause})
}
