package loadgen

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/spillway-llm/spillway/loadgen/internal/audit"
	"github.com/spillway-llm/spillway/loadgen/internal/exchange"
	"github.com/spillway-llm/spillway/loadgen/internal/reply"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// readyWorkers are started ahead, so that an opening burst does not wait for them.
const readyWorkers = 64

// dispatcher fits a scenario to vegeta's Attacker. As its Pacer it blocks until
// an attempt is due, and binds the attempt to the hit's number. As its
// RoundTripper it finds the attempt by that number, and makes the real request.
type dispatcher struct {
	ctx      context.Context // ends the run
	stop     context.CancelCauseFunc
	client   *client
	scenario *scenarios.Scenario
	text     salts
	sizes    sizes // belongs to attack
	books    *audit.Audit
	start    time.Time

	wake    chan struct{} // an attempt has ended, which may make another due
	timer   *time.Timer   // belongs to Pace
	moved   atomic.Bool   // a token has come or an attempt has ended
	waiting atomic.Int64  // attempts that have had no token yet
	ttft    atomic.Int64  // the latest, for Progress

	mu       sync.Mutex
	driver   *scenarios.Driver
	flights  map[uint64]*flight // by the hit's number
	inFlight int
	sent     int
}

// flight is an attempt on its way to becoming a record.
type flight struct {
	attempt *scenarios.Attempt
	intent  audit.Intent
	record  record.Request
	counted bool // the record's counts of tokens are the server's
}

func newDispatcher(
	ctx context.Context, stop context.CancelCauseFunc, c *client, s *scenarios.Scenario, text salts, books *audit.Audit,
) *dispatcher {
	return &dispatcher{
		ctx: ctx, stop: stop, client: c, scenario: s, text: text, sizes: sizes{}, books: books,
		wake: make(chan struct{}, 1), driver: s.Start(c.draw(s)), flights: map[uint64]*flight{},
	}
}

// attack runs the scenario. It calls landed for each attempt, and tick as time passes, from this goroutine.
func (d *dispatcher) attack(landed func(*flight), tick func()) {
	d.timer = time.NewTimer(time.Hour) // Pace resets it before each use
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
			landed(d.land(hit))
		}
	}
}

// land completes a flight's record with what vegeta knows.
func (d *dispatcher) land(hit *vegeta.Result) *flight {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.flights[hit.Seq]
	delete(d.flights, hit.Seq)
	f.record.Seq = int(hit.Seq)
	f.record.Dispatched = hit.Timestamp.Sub(d.start)
	if d.scenario.Streams[f.attempt.Stream].Dataset.Path != "" {
		d.sizes.correct(&f.record, f.counted)
	}
	return f
}

// Pace waits by itself and returns no delay, because vegeta's own sleep could
// not be cut short by a reply or by the end of the run.
func (d *dispatcher) Pace(_ time.Duration, hits uint64) (wait time.Duration, stop bool) {
	for d.ctx.Err() == nil {
		var due <-chan time.Time // stays nil if only a reply can make an attempt due
		switch state, early := d.launch(hits); state {
		case launched:
			return 0, false
		case finished:
			return 0, true
		case tooEarly:
			d.timer.Reset(sleepFor(early))
			due = d.timer.C
		case awaitingReplies:
		}
		select {
		case <-due:
		case <-d.wake:
		case <-d.ctx.Done():
		}
	}
	return 0, true
}

type launchState int

const (
	launched launchState = iota
	tooEarly
	awaitingReplies
	finished
)

// launch binds the next attempt to a hit, if it is due. If it is too early, it says by how much.
func (d *dispatcher) launch(hit uint64) (launchState, time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	at, more := d.driver.Peek()
	switch early := at - time.Since(d.start); {
	case !more && d.inFlight == 0:
		return finished, 0
	case !more:
		return awaitingReplies, 0
	case early > 0:
		return tooEarly, early
	}
	a := d.driver.Pop()
	d.flights[hit] = &flight{attempt: a, intent: d.books.Dispatched(a)}
	d.inFlight++
	d.sent++
	return launched, 0
}

// sleepFor ends a long sleep a hundredth early, to be finished by a short one:
// Linux lets a poll overrun by a thousandth of its length.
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
	d.fly(f)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func (d *dispatcher) fly(f *flight) {
	began := time.Now()
	stopWaiting := d.startWaiting(f.attempt)
	l := d.client.laneOf(f.attempt.Stream)
	l.sender.Do(d.ctx, exchange.Call{
		Request: d.client.request(l, d.scenario, f.attempt, d.text),
		Timeout: d.scenario.ClientOf(f.attempt.Stream).Timeout,
		Token: func(first bool) {
			if first {
				stopWaiting()
				d.ttft.Store(int64(time.Since(began)))
			}
			d.move()
		},
		Done: func(r *reply.Reply) {
			if r.Pieces == 0 {
				stopWaiting()
			}
			d.finish(f, r)
		},
	})
}

// startWaiting counts an attempt as waiting for its first token, and stops the run if that passes StopTTFT.
func (d *dispatcher) startWaiting(a *scenarios.Attempt) (stop func()) {
	limit := d.client.StopTTFT
	if a.Warmup {
		limit = 0
	}
	callOff := exchange.After(limit, func() {
		d.stop(limitReached("a request waited more than --stop-ttft " + limit.String()))
	})
	d.waiting.Add(1)
	return func() {
		callOff()
		d.waiting.Add(-1)
	}
}

// move writes only once per tick, so that cores do not contend for every token.
func (d *dispatcher) move() {
	if !d.moved.Load() {
		d.moved.Store(true)
	}
}

// finish records a reply, and tells the scenario's clients of it.
func (d *dispatcher) finish(f *flight, r *reply.Reply) {
	discardAbsurdCounts(f.attempt, r)
	f.counted = r.Prompt > 0
	f.record = d.recordOf(f.attempt, r)
	ok := r.Outcome == record.OK
	result := scenarios.Result{
		OK:         ok,
		Retryable:  !ok && r.Reason != record.ReasonBadRequest && d.ctx.Err() == nil,
		RetryAfter: r.RetryAfter,
		Down:       r.Reason == record.ReasonOutage,
	}
	d.move()

	d.mu.Lock()
	before, hadMore := d.driver.Peek()
	f.record.Final = d.driver.Done(f.attempt, r.End.Sub(d.start), result)
	d.inFlight--
	next, _ := d.driver.Peek()
	d.mu.Unlock()
	if hadMore && next == before {
		return // Pace is waiting for just that
	}
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *dispatcher) progress(landed record.Outcomes) Progress {
	d.mu.Lock()
	defer d.mu.Unlock()
	return Progress{
		Elapsed: time.Since(d.start), Sent: d.sent, InFlight: d.inFlight, TTFT: time.Duration(d.ttft.Load()),
		OK: landed.OK, Rejected: landed.Rejected, Abandoned: landed.Abandoned, Failed: landed.Failed,
	}
}
