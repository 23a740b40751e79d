package scenarios

import (
	"cmp"
	"math"
	"time"

	"github.com/spillway-llm/spillway/internal/agenda"
)

const (
	defaultBackoff    = 500 * time.Millisecond
	defaultMaxBackoff = 8 * time.Second
	// maxRetryAfter keeps one header from stalling a run for hours.
	maxRetryAfter = 5 * time.Minute
	// minCycle lets time pass in a timed closed loop whose replies take none.
	minCycle = time.Millisecond
	// jitter is the most by which a back-off is cut at random, so that clients
	// refused together do not return together.
	jitter = 0.25
)

// Draw picks one realisation of a scenario, or one shard of it.
type Draw struct {
	// Seed is used as it is: pass the scenario's own for its usual draw.
	Seed uint64
	// Shard counts from 0. With Shards at 0 or 1 the draw is whole.
	Shard, Shards int
}

// Attempt is one request to send. The caller must not change it.
type Attempt struct {
	// At is when to send it, from the start of the run.
	At time.Duration
	// Stream indexes the scenario's streams. The others count from 0, each
	// within the one before. In a trace or replay, Conversation is the index of
	// the entry, or of its session's first entry.
	Stream, Conversation, Turn, Try int
	// Prompt is never empty and adds up to PromptTokens. It never changes, so it may be kept.
	Prompt                     []Segment
	PromptTokens, OutputTokens int
	// CachedTokens is a replayed entry's reported hit.
	CachedTokens int
	// Warmup marks every try of a request that was first due during the warm-up.
	Warmup bool
	// Priority is larger for more important requests. See Scenario.Prioritized.
	Priority int
	// OutputLimit is the max_tokens to ask for, if the reply stops by itself after
	// OutputTokens, and is then at least that. At 0, ask for exactly OutputTokens.
	OutputLimit int

	opens   bool          // popping it calls for the stream's next arrival
	arrival int           // of a recording or a dataset
	began   time.Duration // start of the conversation
	history []Segment     // Prompt, with room for later turns
}

// Result is how an attempt ended, as far as a client cares.
type Result struct {
	OK bool
	// Retryable says that another try may succeed, as after a rejection or a time-out.
	Retryable bool
	// RetryAfter is the wait that the server asked for, if any.
	RetryAfter time.Duration
	// Down says that no server was there to answer.
	Down bool
}

// Driver plays the clients of a scenario. It has no clock: the caller pops
// attempts as they fall due and reports how each ended, and the run is over
// when Peek finds nothing and nothing is in flight. It holds only the
// conversations under way, and is not safe for concurrent use.
type Driver struct {
	warmup  time.Duration
	sources []*source
	due     agenda.Agenda[*Attempt]
	started int // conversations of closed loops, which no file check can bound
}

// Start returns a Driver at time 0. The shards of a draw keep conversations
// whole, and together make exactly the whole draw.
func (s *Scenario) Start(draw Draw) *Driver {
	d := &Driver{warmup: s.Warmup, sources: make([]*source, len(s.Streams))}
	for i := range d.sources {
		d.sources[i] = newSource(s, i, draw)
		d.startStream(d.sources[i])
	}
	return d
}

// startStream schedules a stream's first arrival, or one for each client of a closed loop.
func (d *Driver) startStream(src *source) {
	if src.kind != closed {
		d.schedule(src.begin(0))
		return
	}
	for client := 0; client < src.width && src.next < src.end; client++ {
		if src.owns(client) {
			d.schedule(src.begin(src.Arrivals.Start))
		}
	}
}

// Peek returns when the next attempt is due. Done may bring that forward.
func (d *Driver) Peek() (time.Duration, bool) {
	if d.due.Len() == 0 {
		return 0, false
	}
	at, _ := d.due.First()
	return time.Duration(at), true
}

// Pop returns the next attempt, or nil if none is waiting.
func (d *Driver) Pop() *Attempt {
	if d.due.Len() == 0 {
		return nil
	}
	_, a := d.due.First()
	d.due.Pop()
	if a.opens {
		d.schedule(d.sources[a.Stream].begin(0))
	}
	return a
}

// Done reports, once, how a ended at time now, and schedules what follows: a
// retry, the next turn or a closed loop's next conversation. It returns false
// if the request will be tried again.
func (d *Driver) Done(a *Attempt, now time.Duration, r Result) (final bool) {
	src := d.sources[a.Stream]
	switch {
	case !r.OK && r.Retryable && a.Try < src.client.Retries:
		d.retry(a, now+d.wait(a, r))
		return false
	case r.OK && a.Turn+1 < src.turnsOf(a):
		d.schedule(src.follow(a, now))
	case src.kind == closed && d.started < maxRequests:
		d.started++
		next := src.followRecorded(a, now)
		if next == nil {
			next = src.begin(d.freeAt(a, now, r))
		}
		d.schedule(next)
	}
	return true
}

func (d *Driver) retry(a *Attempt, at time.Duration) {
	again := *a
	again.At, again.Try, again.opens = min(at, horizon), a.Try+1, false
	d.push(&again)
}

// freeAt returns when a closed loop's client starts again, after a ended its conversation.
func (d *Driver) freeAt(a *Attempt, now time.Duration, r Result) time.Duration {
	if d.sources[a.Stream].Arrivals.Duration <= 0 && !r.Down {
		return now // the count ends the loop
	}
	if !r.OK {
		now += d.wait(a, r) // or a refused client would spin for the rest of the time, or use up the count in an outage
	}
	return max(now, a.began+minCycle)
}

// wait is the pause after a has failed. It doubles with each try.
func (d *Driver) wait(a *Attempt, r Result) time.Duration {
	src := d.sources[a.Stream]
	first, longest := src.client.backoffs()
	doubled := min(math.Ldexp(first.Seconds(), a.Try), longest.Seconds())
	dice := src.dice(a, forBackoff+purpose(a.Try))
	wait := seconds(doubled * (1 - jitter*dice.uniform()))
	if src.client.IgnoreRetryAfter {
		return wait
	}
	return max(wait, min(r.RetryAfter, maxRetryAfter))
}

// backoffs returns the client's first and longest wait, with their defaults.
func (c Client) backoffs() (first, longest time.Duration) {
	first = cmp.Or(c.Backoff, defaultBackoff)
	return first, cmp.Or(c.MaxBackoff, max(defaultMaxBackoff, first))
}

// schedule queues the first try of a request, if there is one.
func (d *Driver) schedule(a *Attempt) {
	if a != nil {
		a.Warmup = a.Warmup || a.At < d.warmup
		d.push(a)
	}
}

// push puts a on the agenda. Ties go by identity, not by the order of replies.
func (d *Driver) push(a *Attempt) {
	const bits = 26 // enough to count to maxRequests
	identity := (uint64(a.Stream)<<bits+uint64(a.Conversation))<<bits + uint64(a.Turn)
	d.due.Push(int64(a.At), identity, a)
}
