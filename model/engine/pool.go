package engine

import (
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/engine/internal/route"
)

// pool is the replicas that do one job: prefill, which outside PD mode includes
// decode, or decode alone.
type pool struct {
	e       *Engine
	picker  *route.Picker
	members []*replica // oldest first; some may be starting, or shut out by their breakers
	// draining holds those that were removed, until a census finds them empty.
	draining []*replica

	// The router's periodic work is done when a request finds it due, so that an idle
	// server has no timers.
	reopens  time.Duration // when a breaker next lets requests through
	nextPoll time.Duration
}

const never = time.Duration(math.MaxInt64)

func (e *Engine) startPools() {
	cfg := &e.cfg
	e.prefill.start(e, cfg.Router.Routing, cfg.Replicas)
	if !e.isPD() {
		return
	}
	routing := LeastLoaded
	if cfg.Router.RoutesDecode {
		routing = cfg.Router.Routing
	}
	e.decode.start(e, routing, max(cfg.DecodeRanks/cfg.DecodeDP, 1))
}

func (p *pool) start(e *Engine, routing Routing, replicas int) {
	balance := e.cfg.Router.Balance
	*p = pool{e: e, picker: route.New(route.Policy(routing), balance, e.rng), nextPoll: never}
	if balance.PollEvery > 0 {
		p.nextPoll = 0
	}
	for range replicas {
		p.members = append(p.members, p.newReplica())
	}
	p.announce()
}

// announce tells the router which replicas serve.
func (p *pool) announce() {
	healthy := make([]*route.Target, 0, len(p.members))
	p.reopens = never
	for _, m := range p.members {
		if until := m.breaker.openUntil; until > p.e.now {
			p.reopens = min(p.reopens, until)
		} else if !m.starting {
			healthy = append(healthy, &m.target)
		}
	}
	p.picker.SetHealthy(healthy)
	if p == &p.e.prefill {
		p.e.router.setPrefillReplicas(len(healthy))
	}
}

// pick returns the replica for r, or nil if none serves.
func (p *pool) pick(r *Request, avoid func(*route.Target) bool) *replica {
	e := p.e
	if e.now >= p.reopens {
		p.announce()
	}
	if e.now >= p.nextPoll {
		p.poll()
	}
	t := p.picker.Pick(r.prompt.Segments, r.PromptTokens, avoid)
	if t == nil {
		return nil
	}
	return e.replicas[t.ID]
}

func (p *pool) poll() {
	e := p.e
	p.picker.Poll(func(t *route.Target) route.Report { return e.replicas[t.ID].report() })
	every := e.cfg.Router.Balance.PollEvery
	p.nextPoll = e.now.Truncate(every) + every
}

func (e *Engine) resize(to Resize) {
	e.prefill.resize(to.Replicas, to.Fail)
	if e.isPD() {
		e.decode.resize(to.DecodeReplicas, to.Fail)
	}
}

func (p *pool) resize(replicas int, fail bool) {
	if replicas == 0 {
		return
	}
	for len(p.members) < replicas {
		m := p.newReplica()
		m.starting = true
		p.members = append(p.members, m)
		p.e.remind(p.e.now+p.e.cfg.Startup, replicaReady, m.target.ID)
	}
	leaving := slices.Clone(p.members[replicas:])
	p.members = p.members[:replicas]
	p.announce()
	if !fail {
		p.draining = append(p.draining, leaving...)
		return
	}
	for _, m := range leaving {
		m.fail()
	}
}
