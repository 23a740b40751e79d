package loadgen

import (
	"errors"
	"fmt"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

const tickEvery = 100 * time.Millisecond

// The errors of a run that the server brought to an end.
var (
	ErrStalled = errors.New("the server stopped answering")
	ErrDown    = errors.New("the server is down")
)

// limitReached stops a run as it was told to, which is no error.
type limitReached string

func (l limitReached) Error() string { return string(l) }

// watchdog stops a run that cannot end by itself or has passed a limit. A
// long wait alone is no sign of that: it is what an overload test measures.
type watchdog struct {
	d        *dispatcher
	lastMove time.Time
	failures int

	// The unbroken series of attempts that got no reply at all.
	silentSince time.Time
	silent      int
}

func (w *watchdog) landed(r *record.Request) {
	if r.Outcome == record.Failed && !r.Warmup {
		if w.failures++; w.failures == w.d.client.StopFailures {
			w.d.stop(limitReached(fmt.Sprintf("--stop-failures %d was reached; the last was: %s", w.failures, r.Error)))
		}
	}
	switch {
	case r.Status != 0:
		w.silent = 0
	case r.Reason == record.ReasonOutage:
		if w.silent++; w.silent == 1 {
			w.silentSince = time.Now()
		}
		if down := time.Since(w.silentSince); w.silent >= 3 && down >= w.d.client.OutageTimeout {
			w.d.stop(fmt.Errorf("%w: %d attempts in a row failed over %v (%s); --outage-timeout sets how long to keep trying",
				ErrDown, w.silent, down.Round(tickEvery), r.Error))
		}
	}
}

func (w *watchdog) tick(inFlight int) {
	if w.d.moved.Swap(false) || inFlight == 0 {
		w.lastMove = time.Now()
	}
	// A client that is prepared to wait longer for a first token gets to do so.
	limit := w.d.client.StallTimeout
	if timeout := w.d.timeout; timeout > 0 {
		limit = max(limit, timeout+2*tickEvery)
	}
	if time.Since(w.lastMove) >= limit {
		w.d.stop(fmt.Errorf("%w: no token came in %v with %d in flight; if it is only slow, raise --stall-timeout", ErrStalled, limit, inFlight))
	}
}
