package loadgen

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spillway-llm/spillway/loadgen/internal/reply"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	// tickEvery is how often a run is looked at, for the watchdog and for Progress.
	tickEvery = 100 * time.Millisecond
	// leastOutage attempts in a row tell a dead server from two unlucky requests far apart.
	leastOutage = 3
)

// The errors of a run that the server brought to an end.
var (
	ErrStalled = reply.ErrStalled
	ErrDown    = errors.New("the server is down")
)

// limitReached stops a run as it was told to, which is no error.
type limitReached string

func (l limitReached) Error() string { return string(l) }

// watchdog stops a run that cannot end by itself or has passed a limit. A
// long wait alone is no sign of that: it is what an overload test measures.
type watchdog struct {
	stop          context.CancelCauseFunc
	stopFailures  int
	outageTimeout time.Duration
	stallTimeout  time.Duration

	failures int
	lastMove time.Time
	lastLoss string // why the latest attempt failed, if that may have been the server's end
	// The unbroken series of attempts that found no server.
	silent      int
	silentSince time.Time
}

func newWatchdog(cfg Config, clientTimeout time.Duration, start time.Time, stop context.CancelCauseFunc) *watchdog {
	w := &watchdog{
		stop: stop, lastMove: start,
		stopFailures: cfg.StopFailures, outageTimeout: cfg.OutageTimeout, stallTimeout: cfg.StallTimeout,
	}
	if clientTimeout > 0 {
		// A client that is prepared to wait longer for a first token gets to do so, and a tick to be seen giving up.
		w.stallTimeout = max(w.stallTimeout, clientTimeout+2*tickEvery)
	}
	return w
}

func (w *watchdog) landed(r *record.Request) {
	if r.Outcome == record.Failed && !r.Warmup {
		w.countFailure(r.Error)
	}
	w.lastLoss = ""
	if r.Reason == record.ReasonOutage || r.Reason == record.ReasonBadStream {
		w.lastLoss = r.Error
	}
	switch {
	case foundNoServer(r):
		w.countSilence(r.Error)
	case r.Status != 0:
		w.silent = 0
	}
}

// foundNoServer leaves out a gateway's time-out and a router's open breaker, which overload causes too.
func foundNoServer(r *record.Request) bool {
	return r.Reason == record.ReasonOutage && (r.Status == 0 || r.Code == http.StatusBadGateway)
}

// ended is asked when the scenario has run out. It returns an error if the server did not last until then.
func (w *watchdog) ended(isDown func() bool) error {
	// A proxy may answer for its dead server, so a series of failures needs no proof.
	if w.lastLoss != "" && (w.silent >= leastOutage || isDown()) {
		return fmt.Errorf("%w: the last attempts failed (%s), and it did not come back", ErrDown, w.lastLoss)
	}
	return nil
}

func (w *watchdog) countFailure(message string) {
	w.failures++
	if w.failures == w.stopFailures {
		w.stop(limitReached(fmt.Sprintf("--stop-failures %d was reached; the last was: %s", w.failures, message)))
	}
}

func (w *watchdog) countSilence(message string) {
	if w.silent == 0 {
		w.silentSince = time.Now()
	}
	w.silent++
	if down := time.Since(w.silentSince); w.silent >= leastOutage && down >= w.outageTimeout {
		w.stop(fmt.Errorf("%w: %d attempts in a row failed over %v (%s); --outage-timeout sets how long to keep trying",
			ErrDown, w.silent, down.Round(tickEvery), message))
	}
}

// tick is told whether a token has come or an attempt has ended since the last.
func (w *watchdog) tick(moved bool, inFlight int) {
	if moved || inFlight == 0 {
		w.lastMove = time.Now()
	}
	if time.Since(w.lastMove) >= w.stallTimeout {
		w.stop(fmt.Errorf("%w: no token came in %v with %d in flight; if it is only slow, raise --stall-timeout",
			ErrStalled, w.stallTimeout, inFlight))
	}
}
