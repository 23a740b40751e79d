package demand

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/observe/internal/calls"
)

// chains links each attempt to its retry.
type chains struct {
	next   []int // -1 for none
	tries  []int // before it
	failed []bool
}

// fold finds the retries, and sets the client's rule for them.
func (d *Demand) fold() chains {
	byIdentity := newTwinning(d.Attempts, true, func(c *calls.Call) uint32 { return c.Identity })
	byLength := newTwinning(d.Attempts, false, func(c *calls.Call) uint32 { return uint32(cmp.Or(c.Bytes, c.Prompt)) })
	linked := byIdentity.link(math.MaxInt)
	retries, share := linked.rule()

	// An id may be new with each try. Lengths meet by chance, so they must find clearly more.
	const clearlyMore = 1.5
	if lengthRetries, lengthShare := byLength.link(math.MaxInt).rule(); lengthShare > clearlyMore*share {
		linked, retries, share = byLength.link(lengthRetries), lengthRetries, lengthShare
	}
	d.RetriedShare = share
	if share >= 0.5 { // a scenario has one rule for all clients
		d.Client.Retries, d.Client.Backoff = retries, linked.backoff(d.Attempts)
	}
	hasText := slices.ContainsFunc(d.Attempts, func(c calls.Call) bool { return !c.OK() && c.HasText })
	shown := byLength.canShow() || hasText && byIdentity.canShow()
	d.RetriesHidden = share == 0 && byLength.failures >= fewFailures && !shown
	return linked
}

// rule returns how often clients retry, and the share of failed first tries that were retried.
// They have stopped at the try after which less than half of that share go on.
func (c chains) rule() (retries int, share float64) {
	const mostRetries = 100 // that a scenario takes
	var failed, retried [mostRetries]float64
	for i, try := range c.tries {
		if c.failed[i] && try < mostRetries {
			failed[try]++
			if c.next[i] >= 0 {
				retried[try]++
			}
		}
	}
	share = retried[0] / max(failed[0], 1)
	for retries < mostRetries && retried[retries] > share/2*failed[retries] {
		retries++
	}
	return retries, share
}

// backoff is the wait before a first retry, as a scenario states it.
func (c chains) backoff(attempts []calls.Call) time.Duration {
	const meanOfJitter = 0.875 // a scenario's client waits up to a quarter less than it states
	var waits []time.Duration
	for i, next := range c.next {
		if next >= 0 && c.tries[i] == 0 {
			waits = append(waits, attempts[next].Sent-attempts[i].Ended())
		}
	}
	slices.Sort(waits)
	return max(rounded(time.Duration(float64(waits[len(waits)/2])/meanOfJitter)), time.Millisecond)
}
