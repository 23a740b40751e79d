package engine

import (
	"slices"
	"time"
)

// worker is one DP rank: a queue, a KV pool and a GPU that runs one pass at a time.
type worker struct {
	e       *Engine
	id      int
	epoch   uint64
	bounded bool // KV can hold requests back
	mixed   bool // decode shares passes with prefill

	inbox   []*Request // arrivals that the scheduler has not looked at yet
	queue   []*Request
	partial []*Request // admitted, with prompt left to schedule
	batch   batch
	cache   cache

	assigned, running int
	hangUps           bool
	full              bool  // a request did not fit, and none is tried until one leaves
	freeSlots         []int // llama.cpp, least recently used first
	slotsUsed         int
	looks             int  // passes built with the queue in view
	held              hold // why the queue's head was last left waiting

	current, next pass
	horizon       []future // scratch for peakGrowth
}

type hold uint8

const (
	notHeld hold = iota
	heldBySlots
	heldByKV
)

// pass is prefill chunks, decode steps, or on a mixed scheduler both.
type pass struct {
	built   bool
	chunks  []chunk
	prefill float64 // seconds
	start   time.Duration
	decode  decodeRun
}

type chunk struct {
	r    *Request
	upto int
}

func newWorker(e *Engine, id int) *worker {
	cfg := &e.cfg
	w := &worker{e: e, id: id, mixed: cfg.Scheduler != SGLang, bounded: cfg.DeviceTokens > 0 && cfg.Scheduler != LlamaCpp}
	w.cache = cache{
		capacity: cfg.DeviceTokens, hostCapacity: cfg.HostTokens, grain: cfg.PageTokens,
		policy: cfg.WritePolicy, off: cfg.NoPrefixCache, nodes: map[uint64]*node{},
	}
	if cfg.Scheduler != VLLM {
		w.cache.grain = cfg.ChunkTokens // whole nodes go, and chunks split them
	}
	return w
}

func (w *worker) receive(r *Request) {
	r.stage = inFrontend
	w.inbox = append(w.inbox, r)
	w.attend()
}

// attend makes the scheduler look at its queue as soon as it can.
func (w *worker) attend() {
	if !w.current.built {
		w.resume()
	} else if w.current.decode.cutAt(w.e.now) {
		w.endAt(w.current.decode.end())
	}
}

func (w *worker) endAt(at time.Duration) {
	w.epoch++
	w.e.timers.push(timer{at: at, kind: passEnds, epoch: w.epoch, rank: w.id})
}

// resume starts the next pass, if there is work. With overlap the pass after it
// is fixed at the same moment, so an arrival waits for both.
func (w *worker) resume() {
	for {
		if w.next.built {
			w.current, w.next = w.next, w.current
		} else if w.intake(); !w.build(&w.current) {
			return
		}
		if w.e.cfg.Overlap && w.hasWork() {
			w.intake()
			w.build(&w.next)
		}
		if w.hasWork() {
			w.launch()
			return
		}
		w.current.built = false // a decode step built ahead, whose requests have all gone
	}
}

func (w *worker) hasWork() bool { return len(w.current.chunks) > 0 || w.batch.Len() > 0 }

// intake drops requests that are no longer wanted, and queues or refuses arrivals.
func (w *worker) intake() {
	e := w.e
	if w.hangUps {
		w.dropHangUps()
	}
	if limit := e.cfg.WaitingTimeout; limit > 0 {
		for len(w.queue) > 0 {
			i := 0
			if e.cfg.LPM || w.mixed { // only then is the oldest not first
				i = slices.IndexFunc(w.queue, func(r *Request) bool { return e.now-r.queued >= limit })
			}
			if i < 0 || e.now-w.queue[i].queued < limit {
				break
			}
			e.end(w.dequeue(i), Rejected, WaitingTimeout)
		}
	}
	for _, r := range w.inbox {
		w.enqueue(r)
	}
	w.inbox = w.inbox[:0]
}

func (w *worker) enqueue(r *Request) {
	e := w.e
	r.Ahead = len(w.queue)
	switch {
	case r.cancelled:
		e.end(r, Cancelled, 0)
	case r.Ghost || e.cfg.MaxQueued > 0 && len(w.queue) >= e.cfg.MaxQueued:
		e.end(r, Rejected, QueueFull)
	default:
		r.stage, r.queued = waiting, e.now
		w.queue = append(w.queue, r)
		e.load.PeakWaiting = max(e.load.PeakWaiting, len(w.queue))
		if e.cfg.WaitingTimeout > 0 {
			e.after(e.now+e.cfg.WaitingTimeout, waitExpires, r)
		}
	}
}

func (w *worker) dequeue(i int) *Request {
	r := w.queue[i]
	if i == 0 && len(w.queue) > 1 {
		w.queue = w.queue[1:]
	} else {
		w.queue = slices.Delete(w.queue, i, i+1)
	}
	return r
}

func (w *worker) dropHangUps() {
	w.hangUps = false
	w.queue = slices.DeleteFunc(w.queue, func(r *Request) bool {
		if !r.cancelled {
			return false
		}
		w.e.end(r, Cancelled, 0)
		return true
	})
	w.partial = slices.DeleteFunc(w.partial, func(r *Request) bool {
		if !r.cancelled {
			return false
		}
		if r.passes == 0 { // otherwise finishPass ends it
			w.vacate(r, false)
			w.e.end(r, Cancelled, 0)
		}
		return true
	})
	w.batch.removeCancelled(w.complete)
}

// launch works out how long the current pass takes.
func (w *worker) launch() {
	e, p := w.e, &w.current
	p.start, p.decode = e.now, decodeRun{}
	if w.batch.Len() > 0 && (w.mixed || len(p.chunks) == 0) {
		steps := min(w.makeRoom(), w.batch.untilFinish())
		if len(p.chunks) > 0 || w.next.built && len(w.next.chunks) > 0 {
			steps = 1
		}
		p.decode = w.batch.run(e, steps)
	}
	switch {
	case len(p.chunks) == 0:
		w.endAt(p.decode.end())
		return
	case p.decode.steps > 0:
		// One forward pass reads the weights once, so the two fixed costs do not add.
		p.prefill = max(p.prefill, e.cfg.Costs.Step) + w.batch.variable(&e.cfg.Costs)
	}
	w.endAt(e.now + duration(p.prefill*e.slowdown()))
}

// makeRoom retracts the newest requests until a decode step fits, and returns how
// many steps do.
func (w *worker) makeRoom() int {
	if !w.bounded {
		return w.batch.untilFinish()
	}
	for w.batch.Len() > 1 && w.free() < w.batch.Len() {
		r := leastOf(w.batch.requests, 0, func(r *Request) int { return -int(r.order) })
		w.batch.remove(r)
		w.vacate(r, false)
		w.e.load.Retractions++
		if w.mixed {
			r.stage, r.queued = waiting, w.e.now
			w.queue = slices.Insert(w.queue, 0, r)
		} else {
			w.enqueue(r) // SGLang: to the tail, through the limit
		}
	}
	if steps := w.free() / w.batch.Len(); steps > 0 {
		return steps
	}
	return w.batch.untilFinish() // a lone request is let finish
}

func (w *worker) finishPass() {
	e, p := w.e, &w.current
	w.account(p)
	if steps := p.decode.steps; steps > 0 {
		w.cache.private += steps * w.batch.Len()
		w.cache.shrink()
		e.load.PeakUsedTokens = max(e.load.PeakUsedTokens, w.cache.used())
		w.batch.advance(e, steps, w.complete)
	}
	for _, c := range p.chunks {
		r := c.r
		r.passes--
		if !r.cancelled || w.mixed || c.upto == r.target { // SGLang discards the rest of an aborted prompt
			w.cache.publish(r, c.upto)
		}
		switch {
		case r.cancelled && r.passes == 0:
			w.partial = slices.DeleteFunc(w.partial, func(x *Request) bool { return x == r })
			w.vacate(r, false)
			e.end(r, Cancelled, 0)
		case c.upto < r.target:
		case r.decoder != nil:
			w.vacate(r, true)
			e.transfer(r, c.upto)
		case e.token(r):
			w.complete(r)
		default:
			w.batch.add(r)
		}
	}
	p.built, p.chunks = false, p.chunks[:0]
	w.resume()
}

func (w *worker) account(p *pass) {
	load, spent := &w.e.load, (w.e.now - p.start).Seconds()
	if len(p.chunks) > 0 {
		load.PrefillTime += spent
	} else {
		load.DecodeTime += spent
	}
	load.wait(w.held, spent)
}

func (l *Load) wait(why hold, seconds float64) {
	switch why {
	case heldBySlots:
		l.SlotWait += seconds
	case heldByKV:
		l.KVWait += seconds
	case notHeld:
	}
}

func (w *worker) complete(r *Request) {
	w.vacate(r, true)
	w.e.end(r, Finished, 0)
}

// vacate frees r's slot and KV.
func (w *worker) vacate(r *Request, keepOutput bool) {
	w.running--
	w.full = false
	w.cache.release(r, keepOutput)
	if w.e.cfg.Scheduler == LlamaCpp && w.e.cfg.MaxRunning > 0 {
		w.freeSlots = append(w.freeSlots, r.slot)
	}
}
