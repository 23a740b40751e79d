package evidence

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/sim"
)

// Shadow is what the engine made of one attempt.
type Shadow struct {
	engine.Request
	sent, first, end time.Duration // on the replay's clock; first is 0 if no token came
}

// TTFT is the replayed time to the first token, if one came.
func (s *Shadow) TTFT() time.Duration { return s.first - s.sent }

// Hits says whose cache hits a replay uses.
type Hits bool

const (
	// MeasuredHits overrule the engine's, so that a wrong cache size does not bend the costs.
	MeasuredHits Hits = true
	// SimulatedHits come from the engine's own cache.
	SimulatedHits Hits = false
)

// Replay is a run served again on the engine. Each reuses the memory of an earlier one.
type Replay struct {
	Run     *Run
	Shadows []Shadow // one for each of Run.Attempts
	Load    engine.Load

	hits         Hits
	firsts, ends []time.Duration // of ok attempts, in order
	hangUps      Agenda
	times        []time.Duration // scratch
}

var replays = sync.Pool{New: func() any { return new(Replay) }}

// Replayed plays r and shows the replay to visit, which must not keep it. Once ctx
// has ended, visit is not called.
func (r *Run) Replayed(ctx context.Context, cfg engine.Config, hits Hits, visit func(*Replay)) {
	p := replays.Get().(*Replay)
	defer replays.Put(p)
	if p.play(ctx, r, cfg, hits); ctx.Err() == nil {
		visit(p)
	}
}

// play serves what the real server admitted, with no limit of its own, so that
// the result moves smoothly with the costs. A rejected attempt only looks at the
// queue, and one whose client left is cancelled after as long.
//
// If ctx ends, it stops and leaves shadows that mean nothing.
func (p *Replay) play(ctx context.Context, run *Run, cfg engine.Config, hits Hits) {
	p.reset(run, hits)
	cfg.StablePrompts = run.stablePrompts
	server := engine.New(admitting(cfg), p.observe)
	var now time.Duration
	for sent, events := 0, 0; events%lookEvery != 0 || ctx.Err() == nil; events++ {
		inside, busy := server.Next()
		if !busy {
			inside = sim.MaxTime
		}
		hanging := p.hangUps.next()
		now = min(inside, hanging, max(p.sendTime(sent, busy), now))
		switch {
		case now >= sim.MaxTime:
			p.Load = server.Load()
			return
		case now == inside:
			server.Advance(now)
		case now == hanging:
			p.hangUps.Release(now, func(i int) { server.Cancel(now, &p.Shadows[i].Request) })
		default:
			server.Submit(now, p.send(sent, now))
			sent++
		}
	}
}

// admitting is cfg with nothing that turns a request away. A router's limit that has a
// queue stays, since the admitted requests waited in it.
func admitting(cfg engine.Config) engine.Config {
	open := cfg.WithoutLimits()
	r := &open.Router
	if r.QueueSize > 0 {
		r.MaxConcurrent, r.QueueSize, r.QueueTimeout = cfg.Router.MaxConcurrent, math.MaxInt, 0
	}
	if r.PrefillQueueSize > 0 {
		r.MaxPrefilling, r.PrefillQueueSize, r.PrefillQueueTimeout = cfg.Router.MaxPrefilling, math.MaxInt, 0
	}
	return open
}

func (p *Replay) reset(run *Run, hits Hits) {
	n := len(run.Attempts)
	*p = Replay{
		Run: run, hits: hits, Shadows: slices.Grow(p.Shadows[:0], n)[:n],
		firsts: p.firsts[:0], ends: p.ends[:0], times: p.times,
	}
}

// sendTime is when attempt i is due. It is sim.MaxTime if there is no such
// attempt, or the server is still busy and the anchor has yet to happen.
func (p *Replay) sendTime(i int, busy bool) time.Duration {
	if i == len(p.Shadows) {
		return sim.MaxTime
	}
	var last time.Duration
	if i > 0 {
		last = p.Shadows[i-1].sent
	}
	a := p.Run.Attempts[i].anchor
	switch {
	case a.after == lastSend:
		return last + a.gap
	case a.after == firstToken && a.nth < len(p.firsts):
		return p.firsts[a.nth] + a.gap
	case a.after == end && a.nth < len(p.ends):
		return p.ends[a.nth] + a.gap
	case busy:
		return sim.MaxTime
	}
	return last // the anchor will never happen
}

// send returns the request that stands for attempt i.
func (p *Replay) send(i int, now time.Duration) *engine.Request {
	a, s := &p.Run.Attempts[i], &p.Shadows[i]
	s.sent, s.first, s.end = now, 0, 0
	s.Tag = i
	s.Prompt, s.PromptTokens, s.OutputTokens = a.Prompt, a.PromptTokens, a.output
	s.Priority, s.OutputLimit = a.Priority, 0
	if a.MayStop {
		s.OutputLimit = max(a.MaxTokens, a.output)
	}
	s.KnownHit = p.hits == MeasuredHits && a.Answered() && a.hit >= 0
	s.CachedTokens, s.IfKept = a.hit, p.Run.hitsEstimated(a)
	s.Ghost = a.Rejected()
	if !a.OK() && !a.Rejected() {
		p.hangUps.Add(now+a.E2E, i)
	}
	return &s.Request
}

func (p *Replay) observe(e engine.Event) {
	s := &p.Shadows[e.Request.Tag]
	at, anchors := &s.end, &p.ends
	if e.Kind == engine.FirstToken {
		at, anchors = &s.first, &p.firsts
	}
	*at = e.At
	if p.Run.Attempts[e.Request.Tag].OK() {
		*anchors = append(*anchors, e.At)
	}
}
