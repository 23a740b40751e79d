package loadgen

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// readyWorkers are started ahead, so that an opening burst does not wait for them.
const readyWorkers = 64

// dispatcher fits a scenario to vegeta's Attacker. As its Pacer it blocks until
// an attempt is due, and binds the attempt to the hit's number. As its
// RoundTripper it finds the attempt by that number, and makes the real request.
type dispatcher struct {
	client  *client
	ctx     context.Context // ends the run
	stop    context.CancelCauseFunc
	start   time.Time
	prompt  func([]byte, []scenarios.Segment) []byte
	timeout time.Duration // the client's, for a first token
	streams []string
	audit   *audit

	wake    chan struct{} // an attempt has ended, which may make another due
	timer   *time.Timer   // belongs to Pace
	moved   atomic.Bool   // a token has come or an attempt has ended
	waiting atomic.Int64  // attempts that have had no token yet
	ttft    atomic.Int64  // the latest, for Progress

	mu       sync.Mutex
	driver   *scenarios.Driver
	flights  map[uint64]*flight
	inFlight int
	sent     int
}

// flight is an attempt on its way to becoming a record.
type flight struct {
	attempt *scenarios.Attempt
	record  record.Request
	// What the scenario meant to send, and whether the server counted it.
	intended, reusable int
	counted            bool
}

func newDispatcher(ctx context.Context, stop context.CancelCauseFunc, c *client, s *scenarios.Scenario, salts salts) *dispatcher {
	d := &dispatcher{
		client: c, ctx: ctx, stop: stop, prompt: c.prompter(salts), timeout: s.Client.Timeout, audit: newAudit(),
		wake: make(chan struct{}, 1), flights: map[uint64]*flight{}, driver: s.Start(c.draw(s)),
	}
	for _, stream := range s.Streams {
		d.streams = append(d.streams, stream.Name)
	}
	return d
}

func (c Config) draw(s *scenarios.Scenario) scenarios.Draw {
	return scenarios.Draw{Seed: s.Seed, Shard: c.Shard, Shards: c.Shards}
}

// attack runs the scenario, and calls landed for each attempt from this goroutine.
func (d *dispatcher) attack(landed func(*flight), tick func()) {
	d.timer = time.NewTimer(time.Hour)
	defer d.timer.Stop()
	// With a client of our own, none of vegeta's time-outs or pool limits apply.
	attacker := vegeta.NewAttacker(vegeta.Client(&http.Client{Transport: d}), vegeta.Workers(readyWorkers))
	target := vegeta.NewStaticTargeter(vegeta.Target{Method: http.MethodPost, URL: "/"})
	results := attacker.Attack(target, d, 0, "")

	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			tick()
		case hit, more := <-results:
			if !more {
				return
			}
			d.mu.Lock()
			f := d.flights[hit.Seq]
			delete(d.flights, hit.Seq)
			d.mu.Unlock()
			f.record.Seq, f.record.Dispatched = int(hit.Seq), hit.Timestamp.Sub(d.start)
			landed(f)
		}
	}
}

// Pace waits by itself and returns no delay, because vegeta's own sleep could
// not be cut short by a reply or by the end of the run.
func (d *dispatcher) Pace(_ time.Duration, hits uint64) (wait time.Duration, stop bool) {
	for d.ctx.Err() == nil {
		d.mu.Lock()
		at, more := d.driver.Peek()
		early := at - time.Since(d.start)
		if more && early <= 0 {
			a := d.driver.Pop()
			d.flights[hits] = &flight{attempt: a, reusable: d.audit.reusable(a)}
			d.inFlight++
			d.sent++
			d.mu.Unlock()
			return 0, false
		}
		over := !more && d.inFlight == 0
		d.mu.Unlock()
		if over {
			break
		}
		var due <-chan time.Time
		if more {
			d.timer.Reset(sleepFor(early))
			due = d.timer.C
		}
		select {
		case <-due:
		case <-d.wake:
		case <-d.ctx.Done():
		}
	}
	return 0, true
}

// sleepFor ends a long sleep early, to be finished by a short one: Linux lets
// a poll overrun by a thousandth of its length.
func sleepFor(d time.Duration) time.Duration {
	if d > time.Second {
		return d - d/100
	}
	return d
}

// Rate completes vegeta.Pacer. The Attacker never calls it.
func (d *dispatcher) Rate(time.Duration) float64 { return 0 }

// RoundTrip makes the attempt that vegeta's request stands for.
func (d *dispatcher) RoundTrip(hit *http.Request) (*http.Response, error) {
	seq, err := strconv.ParseUint(hit.Header.Get("X-Vegeta-Seq"), 10, 64)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	f := d.flights[seq]
	d.mu.Unlock()

	a, began := f.attempt, time.Now()
	calm := func() bool { return false }
	if limit := d.client.StopTTFT; limit > 0 && !a.Warmup {
		calm = after(limit, func() { d.stop(limitReached("a request waited more than --stop-ttft " + limit.String())) })
	}
	d.waiting.Add(1)
	d.client.exchange(d.ctx, call{
		prompt:    func(dst []byte) []byte { return d.prompt(dst, a.Prompt) },
		maxTokens: max(a.OutputTokens, 1),
		timeout:   d.timeout,
		token: func(first bool) {
			if first {
				calm()
				d.waiting.Add(-1)
				d.ttft.Store(int64(time.Since(began)))
			}
			d.move()
		},
		done: func(r *reply) {
			if calm(); r.pieces == 0 {
				d.waiting.Add(-1)
			}
			d.finish(f, r)
		},
	})
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

// move writes only once per tick, so that cores do not contend for every token.
func (d *dispatcher) move() {
	if !d.moved.Load() {
		d.moved.Store(true)
	}
}

func (d *dispatcher) finish(f *flight, r *reply) {
	a := f.attempt
	f.intended, f.counted = a.PromptTokens, r.prompt > 0
	f.record = record.Request{
		Conversation: a.Conversation, Turn: a.Turn, Try: a.Try, Stream: d.streams[a.Stream], Warmup: a.Warmup,
		Scheduled: a.At, Sent: r.sent.Sub(d.start), E2E: r.end.Sub(r.sent), MaxGap: r.maxGap,
		Outcome: r.outcome, Status: r.status, Code: r.code, Reason: r.reason, Error: r.message,
		PromptTokens: a.PromptTokens, OutputTokens: r.pieces, MaxTokens: a.OutputTokens, CachedTokens: r.cached,
		Prompt: a.Prompt,
	}
	rec := &f.record
	if r.pieces > 0 {
		rec.TTFT = r.first.Sub(r.sent)
	}
	if f.counted {
		rec.PromptTokens = r.prompt
	}
	if r.output > 0 {
		rec.OutputTokens = r.output
	}
	switch {
	case r.outcome != record.OK && !f.counted:
		rec.CachedTokens = -1
	case r.cached < 0 && f.counted && d.client.reportsCache:
		rec.CachedTokens = 0
	}

	result := scenarios.Result{OK: r.outcome == record.OK, RetryAfter: r.retryAfter}
	result.Retryable = !result.OK && r.reason != record.ReasonBadRequest && d.ctx.Err() == nil
	d.move()
	d.mu.Lock()
	rec.Final = d.driver.Done(a, r.end.Sub(d.start), result)
	d.inFlight--
	d.mu.Unlock()
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// progress belongs to the goroutine that called attack.
func (d *dispatcher) progress() Progress {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := d.audit.outcomes
	return Progress{
		Elapsed: time.Since(d.start), Sent: d.sent, InFlight: d.inFlight, TTFT: time.Duration(d.ttft.Load()),
		OK: n[record.OK], Rejected: n[record.Rejected], Abandoned: n[record.Abandoned], Failed: n[record.Failed],
	}
}
