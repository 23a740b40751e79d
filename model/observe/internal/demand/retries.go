package demand

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/spillway-llm/spillway/model/observe/internal/calls"
)

// Few logs mark a retry. It shows as a call with the same prompt, soon after a call that failed. But
// other calls have the same prompt, or only the same length, by chance. So the delays to such twins
// are counted after failed calls and after served ones, which nobody retries. Only at the delays
// where failed calls have far more twins is a twin taken for a retry.
const (
	shortestDelay = 50 * time.Millisecond
	// delayBins rise by √2 from there, to about two minutes. The first holds twins sent before the call ended.
	delayBins = 25
	// mostTwins of a call are looked at, which keeps the work in proportion to the log.
	mostTwins = 64
	// nearFailure is how soon after a failure a served call counts for the comparison, as the load is then alike.
	nearFailure = time.Minute
	// tooAlike is the chance that two calls are twins above which twins say nothing.
	tooAlike = 0.05
	// fewFailures are too few to matter.
	fewFailures = 5
)

// chains links each attempt to its retry.
type chains struct {
	next   []int // -1 for none
	tries  []int // before it
	failed []bool
}

// twinning is one way of telling that two calls are the same request.
type twinning struct {
	attempts []calls.Call
	twin     []int // the next attempt with the same key, or -1
	failed   []bool
	telling  [delayBins]bool

	failures, keyed int // failed attempts, and those of them that have a key
	alike           bool
}

// fold finds the retries, and sets the client's rule for them.
func (d *Demand) fold() chains {
	byIdentity := newTwinning(d.Attempts, func(c *calls.Call) uint32 { return c.Identity })
	byLength := newTwinning(d.Attempts, func(c *calls.Call) uint32 { return uint32(c.Prompt) })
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
	hasText := slices.ContainsFunc(d.Attempts, func(c calls.Call) bool { return !c.OK() && c.Bytes > 0 && c.Prompt == 0 })
	shown := byLength.canShow() || hasText && byIdentity.canShow()
	d.RetriesHidden = share == 0 && byLength.failures >= fewFailures && !shown
	return linked
}

func (t *twinning) canShow() bool { return !t.alike && 2*t.keyed >= t.failures }

func newTwinning(attempts []calls.Call, keyOf func(*calls.Call) uint32) *twinning {
	t := &twinning{attempts: attempts, twin: make([]int, len(attempts)), failed: make([]bool, len(attempts))}
	later, servedWith := map[[2]uint32]int{}, map[uint32]float64{}
	var served, pairs float64
	for i := range slices.Backward(attempts) {
		c := &attempts[i]
		key, next := [2]uint32{keyOf(c), uint32(c.Stream)}, -1
		if j, ok := later[key]; ok && key[0] != 0 {
			next = j
		}
		t.twin[i], later[key] = next, i
		switch t.failed[i] = !c.OK() || next >= 0 && wasLeft(c, &attempts[next]); {
		case t.failed[i]:
			t.failures++
			t.keyed += int(min(key[0], 1))
		case key[0] != 0:
			served, pairs = served+1, pairs+servedWith[key[0]]
			servedWith[key[0]]++
		}
	}
	if t.alike = pairs > tooAlike*served*(served-1)/2; !t.alike {
		t.findDelays()
	}
	return t
}

// wasLeft reports whether a call that was logged as served had lost its client. A gateway may not notice
// that, but the same text comes again while the first still waits. Samples of one prompt come together.
func wasLeft(c, twin *calls.Call) bool {
	const together = time.Second
	after := twin.Sent - c.Sent
	return c.Bytes > 0 && c.Identity == twin.Identity && after > together && after < cmp.Or(c.TTFT(), c.E2E())
}

// twins visits the later twins of attempt i with the bin of each one's delay, until visit returns false.
func (t *twinning) twins(i int, since time.Duration, visit func(twin, bin int) bool) {
	for j, seen := t.twin[i], 0; j >= 0 && seen < mostTwins; j, seen = t.twin[j], seen+1 {
		bin := 0
		if delay := t.attempts[j].Sent - since; delay >= 0 {
			bin = 1 + int(2*math.Log2(float64(max(delay, shortestDelay))/float64(shortestDelay)))
		}
		if bin >= delayBins || !visit(j, bin) {
			return
		}
	}
}

// findDelays marks the bins in which failed calls have more twins than chance explains.
func (t *twinning) findDelays() {
	var afterFailed, afterServed [delayBins]float64
	served, lastFailure := 0.0, -1
	for i := range t.attempts {
		c := &t.attempts[i]
		if t.failed[i] {
			lastFailure = i
			t.twins(i, c.Ended(), func(_, bin int) bool { afterFailed[bin]++; return true })
		} else if lastFailure >= 0 && c.Sent-t.attempts[lastFailure].Sent < nearFailure {
			// It is timed as if it had failed as that one did.
			served++
			t.twins(i, c.Sent+t.attempts[lastFailure].E2E(), func(_, bin int) bool { afterServed[bin]++; return true })
		}
	}
	scale := float64(t.failures) / max(served, 1)
	// beyondChance allows for the noise of both counts, of which that of the served calls is scaled up.
	beyondChance := func(found, control float64) bool {
		const deviations, least = 3, 3
		noise := math.Sqrt(scale*control + scale*scale*max(control, min(served, 1)))
		return found >= max(2*scale*control+deviations*noise, least)
	}
	found, control := floats.Sum(afterFailed[:]), floats.Sum(afterServed[:])
	const hardlyAny = 0.05 // twins by chance, as where the whole text is known
	always := beyondChance(found, control) && scale*control < hardlyAny*found
	sure := func(bin int) bool {
		return bin >= 0 && bin < delayBins && beyondChance(afterFailed[bin], afterServed[bin])
	}
	for bin := range delayBins {
		mostlyRetries := afterFailed[bin] > 2*scale*afterServed[bin]
		t.telling[bin] = mostlyRetries && (always || sure(bin-1) || sure(bin) || sure(bin+1))
	}
}

// link gives each failed attempt its first free twin at a telling delay, up to so many retries.
func (t *twinning) link(retries int) chains {
	c := chains{next: make([]int, len(t.attempts)), tries: make([]int, len(t.attempts)), failed: t.failed}
	for i := range t.attempts {
		c.next[i] = -1
		if !t.failed[i] || c.tries[i] >= retries {
			continue
		}
		t.twins(i, t.attempts[i].Ended(), func(twin, bin int) bool {
			if t.telling[bin] && c.tries[twin] == 0 {
				c.next[i], c.tries[twin] = twin, c.tries[i]+1
			}
			return c.next[i] < 0
		})
	}
	return c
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
