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

// twinning is one way of telling that two calls are the same request.
type twinning struct {
	attempts []calls.Call
	twin     []int // the next attempt with the same key, or -1
	failed   []bool
	telling  [delayBins]bool

	failures, keyed int  // failed attempts, and those of them that have a key
	exact, alike    bool // the key is an identity; too many calls share one
}

func (t *twinning) canShow() bool { return !t.alike && 2*t.keyed >= t.failures }

func newTwinning(attempts []calls.Call, exact bool, keyOf func(*calls.Call) uint32) *twinning {
	n := len(attempts)
	t := &twinning{attempts: attempts, exact: exact, twin: make([]int, n), failed: make([]bool, n)}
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
	return c.HasText && c.Identity == twin.Identity && after > together && after < cmp.Or(c.TTFT(), c.E2E())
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

// control is a served call, and when it would have ended had it failed as the last one did.
type control struct {
	index     int
	wait, end time.Duration
}

// controls are served calls that came soon after a failure, when the load was alike. But an overloaded
// gateway serves calls whose clients have left and will retry. So only the quicker half count or, where
// chance has little to do with the load, those of calm times.
func (t *twinning) controls() []control {
	const enough = 20
	var near, calm []control
	var lastFailure *calls.Call
	for i := range t.attempts {
		switch c := &t.attempts[i]; {
		case t.failed[i]:
			lastFailure = c
		case lastFailure != nil && c.Sent-lastFailure.Sent < nearFailure:
			near = append(near, control{i, cmp.Or(c.TTFT(), c.E2E()), c.Sent + lastFailure.E2E()})
		default:
			calm = append(calm, control{index: i, end: c.Sent})
		}
	}
	if t.exact && len(calm) >= enough {
		return calm
	}
	slices.SortStableFunc(near, func(a, b control) int { return cmp.Compare(a.wait, b.wait) })
	return near[:(len(near)+1)/2]
}

// findDelays marks the bins in which failed calls have more twins than chance explains.
func (t *twinning) findDelays() {
	var afterFailed, afterServed [delayBins]float64
	for i := range t.attempts {
		if t.failed[i] {
			t.twins(i, t.attempts[i].Ended(), func(_, bin int) bool { afterFailed[bin]++; return true })
		}
	}
	controls := t.controls()
	for _, c := range controls {
		t.twins(c.index, c.end, func(_, bin int) bool { afterServed[bin]++; return true })
	}
	served := float64(len(controls))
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
