package mock

import (
	"sync"
	"time"

	"github.com/spillway-llm/spillway/model/engine"
)

// clock drives the engine from the wall clock, with one timer for all requests.
// Nothing under its lock waits for a client, so a slow reader delays nobody.
type clock struct {
	config engine.Config
	speed  float64
	start  time.Time
	// answered, if set, is given each TTFT as its token comes, which is when real engines count it.
	answered interface{ Observe(seconds float64) }

	mu      sync.Mutex
	engine  *engine.Engine
	timer   *time.Timer
	tickets map[*engine.Request]*ticket
	flushed engine.Load // totals of the engines that flush replaced
}

// ticket joins a request in the engine to the handler that waits for it.
type ticket struct {
	request   engine.Request // the engine's until progress.ended
	streaming bool
	changed   chan struct{} // holds one signal, so tokens that pile up wake the handler once

	progress progress // under the clock's lock
}

// progress is what has happened to a request so far.
type progress struct {
	generated, cached, fromHost int

	submitted, firstToken, last time.Time
	ended                       bool
	rejected                    engine.Cause
}

func newClock(config engine.Config, speed float64) *clock {
	c := &clock{config: config, speed: speed, start: time.Now(), tickets: map[*engine.Request]*ticket{}}
	c.engine = engine.New(config, c.handle)
	c.timer = time.AfterFunc(time.Hour, func() { c.step(func(time.Duration) {}) })
	c.timer.Stop()
	return c
}

// step brings the engine up to the present, calls do, and sets the timer for
// whatever comes next.
func (c *clock) step(do func(now time.Duration)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Duration(float64(time.Since(c.start)) * c.speed)
	c.engine.Advance(now)
	do(now)
	c.engine.Advance(now)
	if next, ok := c.engine.Next(); ok {
		// Rounding down would wake the timer for ever just before the event.
		c.timer.Reset(c.real(next-now) + time.Nanosecond)
	} else {
		c.timer.Stop()
	}
}

func (c *clock) real(simulated time.Duration) time.Duration {
	return time.Duration(float64(simulated) / c.speed)
}

func (c *clock) submit(request engine.Request, streaming bool) *ticket {
	t := &ticket{request: request, streaming: streaming, changed: make(chan struct{}, 1)}
	c.step(func(now time.Duration) {
		t.progress.submitted = c.start.Add(c.real(now))
		c.tickets[&t.request] = t
		c.engine.Submit(now, &t.request)
	})
	return t
}

// hangUp tells the engine that the client has gone, unless the request is over.
func (c *clock) hangUp(t *ticket) {
	c.step(func(now time.Duration) {
		if !t.progress.ended {
			c.engine.Cancel(now, &t.request)
		}
	})
}

func (c *clock) progress(t *ticket) progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	return t.progress
}

func (c *clock) handle(e engine.Event) {
	t := c.tickets[e.Request]
	p := &t.progress
	p.generated, p.cached, p.fromHost = e.Request.Generated, e.Request.CachedTokens, e.Request.HostTokens
	p.last = c.start.Add(c.real(e.At))
	switch e.Kind {
	case engine.FirstToken:
		p.firstToken = p.last
		if c.answered != nil {
			c.answered.Observe(p.firstToken.Sub(p.submitted).Seconds())
		}
	case engine.Token:
	case engine.Finished:
		p.ended, p.generated = true, e.Request.OutputTokens
	case engine.Rejected, engine.Cancelled:
		p.ended, p.rejected = true, e.Cause
	}
	if p.ended {
		delete(c.tickets, e.Request)
	}
	if p.ended || t.streaming {
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
}

// load is the engine's state now, with totals that a flush does not reset.
func (c *clock) load() (load engine.Load) {
	c.step(func(time.Duration) { load = addTotals(c.engine.Load(), c.flushed) })
	return load
}

// flush empties the caches, and reports false if requests are in the way.
func (c *clock) flush() (done bool) {
	c.step(func(time.Duration) {
		if done = len(c.tickets) == 0; done {
			c.flushed = addTotals(c.engine.Load(), c.flushed)
			c.engine = engine.New(c.config, c.handle)
		}
	})
	return done
}

func addTotals(load, earlier engine.Load) engine.Load {
	load.PrefillTokens += earlier.PrefillTokens
	load.CachedTokens += earlier.CachedTokens
	load.HostHitTokens += earlier.HostHitTokens
	load.DecodedTokens += earlier.DecodedTokens
	load.Retractions += earlier.Retractions
	return load
}
