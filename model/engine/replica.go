package engine

import (
	"time"

	"github.com/spillway-llm/spillway/model/engine/internal/route"
)

// replica is one server: an HTTP front end and its DP ranks.
type replica struct {
	pool    *pool
	target  route.Target // what the router knows of it
	breaker breaker

	starting, failed bool

	gangs    []*gang
	workers  []*worker // or, in the decode pool, decoders
	decoders []*decoder
	turn     int

	backlog   []int // for each API process, the prompt tokens that await a first token
	tokenized time.Duration
}

func (p *pool) newReplica() *replica {
	e, cfg := p.e, &p.e.cfg
	m := &replica{pool: p, target: route.Target{ID: len(e.replicas)}, backlog: make([]int, cfg.APIProcesses)}
	e.replicas = append(e.replicas, m)
	if p == &e.decode {
		for range cfg.DecodeDP {
			m.decoders = append(m.decoders, newDecoder(e, m.gangForRank(cfg.DecodeLockStep)))
		}
		e.decoders = append(e.decoders, m.decoders...)
		return m
	}
	for range cfg.Ranks {
		m.workers = append(m.workers, newWorker(e, m.gangForRank(cfg.LockStep)))
	}
	e.workers = append(e.workers, m.workers...)
	return m
}

func (m *replica) gangForRank(lockStep bool) *gang {
	if !lockStep || len(m.gangs) == 0 {
		m.gangs = append(m.gangs, m.pool.e.newGang())
	}
	return m.gangs[len(m.gangs)-1]
}

func (m *replica) ready() {
	m.starting = false
	m.pool.announce()
}

func (m *replica) fail() {
	m.failed = true
	for _, g := range m.gangs {
		g.fail()
	}
}

// accept takes r through the front end, which may refuse it.
func (m *replica) accept(r *Request) {
	e := m.pool.e
	if len(m.backlog) > 1 {
		r.process = e.rng.IntN(len(m.backlog)) // the kernel hands out connections by a hash
	}
	refusal := m.refusal(r)
	r.replica, r.inReplica = m, true
	m.pool.picker.Send(&m.target)
	m.backlog[r.process] += r.PromptTokens
	if refusal != 0 {
		e.refuse(r, refusal)
		return
	}
	if !e.cfg.Router.Breaker.Causes.has(QueueFull) {
		m.succeeded() // nothing that can still happen changes the status
	}
	r.worker = pickRank(m, m.workers, func(w *worker) int { return w.assigned })
	r.worker.assigned++
	costs := &e.cfg.Costs
	m.tokenized = max(m.tokenized, e.now) + duration(costs.Intake+costs.Tokenize*float64(r.PromptTokens))
	if costs.Intake > 0 {
		e.at(m.tokenized, takenIn, r)
	} else {
		m.handOver(r)
	}
}

// handOver sends r to its scheduler once the front end has done what it holds now. One event loop
// both takes requests in and writes replies, so where intake takes time, r also waits for the
// requests that came while it waited.
func (m *replica) handOver(r *Request) {
	e := m.pool.e
	at := m.tokenized + duration(e.cfg.Costs.Latency+r.worker.heldFor())
	if othersWait := e.cfg.Costs.Intake > 0; at > e.now || othersWait { // the timers keep their order
		e.at(at, reachesScheduler, r)
	} else {
		e.deliver(r)
	}
}

func (m *replica) refusal(r *Request) Cause {
	cfg := &m.pool.e.cfg
	switch {
	case cfg.MaxInFlight > 0 && m.target.Load() >= cfg.MaxInFlight:
		return InFlightFull
	case cfg.MaxBacklogTokens > 0 && m.backlog[r.process] >= cfg.MaxBacklogTokens:
		return BacklogFull
	}
	return 0
}

func (m *replica) assignDecoder(r *Request) {
	r.decodeReplica, r.inDecodeReplica = m, true
	m.pool.picker.Send(&m.target)
	r.decoder = pickRank(m, m.decoders, func(d *decoder) int { return d.assigned })
	r.decoder.assigned++
}

// pickRank takes the ranks in turn, or the least loaded from that turn on.
func pickRank[R any](m *replica, ranks []R, load func(R) int) R {
	if len(ranks) == 1 {
		return ranks[0]
	}
	start := m.turn
	m.turn++
	best := ranks[start%len(ranks)]
	for i := 1; i < len(ranks) && m.pool.e.has(leastLoadedRank); i++ {
		if rank := ranks[(start+i)%len(ranks)]; load(rank) < load(best) {
			best = rank
		}
	}
	return best
}

// deliver hands r to a scheduler: in PD mode, first to a decode rank's.
func (e *Engine) deliver(r *Request) {
	if e.cfg.Priorities {
		r.priority = r.Priority
	}
	neverPrefills := r.worker.bounded && r.PromptTokens >= e.cfg.DeviceTokens
	neverDecodes := e.isPD() && e.cfg.DecodeTokens > 0 && r.PromptTokens >= e.cfg.DecodeTokens
	switch {
	case neverPrefills || neverDecodes:
		e.refuse(r, TooLong)
	case e.isPD():
		r.decoder.reserve(r)
	default:
		r.worker.receive(r)
	}
}
