package evaluate

import (
	"math"
	"time"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// OverloadFactor is demand over capacity. At 3 a queue fills quickly and then stays full.
	OverloadFactor = 3
	// At mildFactor a short queue still runs empty now and then, which costs goodput that the full overload hides.
	mildFactor = 1.3

	// An overload has at least fewestRequests, which puts several beyond the p99 of those served. To fill the server
	// it may have up to mostFills times what that holds, and to fill a long queue up to mostForQueue.
	fewestRequests = 3000
	mostFills      = 40
	mostForQueue   = 8000

	mostBurst = 1000

	// settlingShare of an overload's time passes before it counts as steady.
	settlingShare = 0.4

	// overloadRetries keep the queue fuller and conversations alive. More would add only cost.
	overloadRetries = 2

	// saturatedShare is the least share of rejections that shows a rate to be high enough. It is well under two
	// thirds, since a rejection ends a conversation.
	saturatedShare = 0.2
	// maxCorrections bounds the tries at a rate and a length. One within closeEnough of what it should be will do.
	maxCorrections = 8
	closeEnough    = 1.25

	// A fleet that holds more than mostHeld requests is overloaded by a sample of its replicas, of at least
	// fewestSampled. Its replicas are alike, and the cost grows with what they hold.
	mostHeld      = 4000
	fewestSampled = 4
)

// Overload is a workload's mix, arriving faster than a deployment can serve it, for long enough to become steady.
// All candidates meet the same one.
type Overload struct {
	// Reference is what it does to the deployment that it was built for.
	Reference Stress

	workload *Workload
	replicas int     // that are simulated
	held     float64 // requests that fill them
	rate     float64 // conversations a second, on those
	// It is steady from settled to end.
	settled, end time.Duration
}

// Overload builds the overload for d, which has a cap that only just keeps it full.
//
// The rate and the length depend on each other: a run that ends before its replies do shows the rate of prefill, and
// not what the server can sustain. So both start from a sum, and are corrected by runs until they agree.
func (w *Workload) Overload(d *deploy.Deployment) *Overload {
	size := w.Measure(d)
	replicas := max(1, d.Replicas)
	o := &Overload{workload: w, replicas: replicas}
	if size.Held > mostHeld && len(d.Scaling) == 0 {
		o.replicas = min(replicas, max(fewestSampled, int(mostHeld/size.Held*float64(replicas))))
	}
	sampled := float64(o.replicas) / float64(replicas)
	o.held = size.Held * sampled

	o.schedule(OverloadFactor*size.Capacity*sampled/w.Turns, 2*size.Held/size.Capacity)
	for range maxCorrections {
		o.Reference = o.Run(d, Own)
		was, steady := *o, &o.Reference.Summary
		rate := OverloadFactor * o.Reference.Capacity * sampled / w.Turns
		if steady.RejectedRate < saturatedShare {
			rate = max(rate, 2*o.rate)
		} else if w.Turns > 1 {
			rate = max(rate, o.rate/closeEnough) // conversations that are cut short send less than their share
		}
		// The slowest requests must have come and gone, and the others been replaced twice.
		o.schedule(rate, max(2*steady.E2E.Mean, steady.E2E.P99))
		if isNear(o.rate, was.rate) && o.settled.Seconds() <= closeEnough*was.settled.Seconds() {
			break
		}
	}
	return o
}

// Mild is the same mix, a little above capacity. Its queues fill more slowly, so it lasts longer. Where
// even that would end with a useful queue still growing, it would flatter long queues, and o stands in for it.
func (o *Overload) Mild() *Overload {
	const longer = 1.5
	mild := *o
	mild.rate *= mildFactor / OverloadFactor
	mild.settled, mild.end = seconds(longer*o.settled.Seconds()), seconds(longer*o.end.Seconds())
	if filling := o.workload.Targets.Waits().Loosest() / (mildFactor - 1); filling > mild.end.Seconds()/2 {
		return o
	}
	return &mild
}

// Burst is the sharpest overload: more opening requests at one instant than d could serve in time. It returns how
// many are.
func (o *Overload) Burst(d *deploy.Deployment) float64 {
	w, sample := o.workload, Resized(d, o.replicas)
	perSecond := o.rate * w.Turns / OverloadFactor
	size := min(o.held+perSecond*w.Targets.Waits().Tightest(), mostBurst)
	final := w.Simulate(Burst(w.Scenario, int(math.Ceil(size))), sample, Own).Summary.Final
	return final.Goodput * float64(final.Requests)
}

func isNear(a, b float64) bool { return math.Abs(math.Log(a/b)) <= math.Log(closeEnough)+tiny }

// schedule sets the rate, and the time to settle: that in which the server fills, in seconds, and in which
// conversations reach their last turn and the longest useful queue builds.
func (o *Overload) schedule(rate, fill float64) {
	w := o.workload
	// A queue gains two requests for each that is served, so it is as long as a target after half of that time.
	settle := fill + w.Targets.Waits().Loosest()/(OverloadFactor-1) + w.conversation().Seconds()

	perSecond := max(rate*w.Turns, tiny)
	requests := max(
		// Rejections cut conversations short, to about half, and a heavy tail makes a p99 noisy.
		fewestRequests*min(max(w.Turns, w.Deviation/w.NewTokens), 2),
		min(perSecond*fill/settlingShare, mostFills*o.held),
		min(perSecond*settle/settlingShare, mostForQueue))
	o.rate, o.end = max(rate, tiny), seconds(requests/perSecond)
	o.settled = min(seconds(settle), time.Duration(settlingShare*float64(o.end)))
}

// conversation is how long the longest kind of conversation spends between its turns.
func (w *Workload) conversation() (longest time.Duration) {
	for i := range w.Scenario.Streams {
		stream := &w.Scenario.Streams[i]
		longest = max(longest, time.Duration(max(stream.Turns-1, 0))*stream.Think)
	}
	return longest
}

// load is the overload as a scenario. Its arrivals go on a little past the end, since their times are random.
func (o *Overload) load() *scenarios.Scenario {
	const spare = 1.05
	w := o.workload
	s := w.Scenario.Sustained(o.rate, int(math.Ceil(spare*o.rate*o.end.Seconds())))
	return s.WithClients(func(stream int, c *scenarios.Client) {
		*c = w.Scenario.ClientOf(stream)
		c.Retries = min(c.Retries, overloadRetries)
	})
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// Resized returns a copy of d with n replicas, and with what is shared among them in proportion.
func Resized(d *deploy.Deployment, n int) *deploy.Deployment {
	now := max(1, d.Replicas)
	if n == now {
		return d.Clone()
	}
	inProportion := func(v *int) { *v = (*v*n + now - 1) / now }
	c := d.Clone()
	c.Replicas = n
	inProportion(&c.Decode.Replicas)
	inProportion(&c.Router.MaxConcurrentRequests)
	inProportion(&c.Router.QueueSize)
	inProportion(&c.Router.PrefillQueueSize)
	for i := range c.Tenants {
		inProportion(&c.Tenants[i].MaxConcurrentRequests)
		inProportion(&c.Tenants[i].Replicas)
	}
	return c
}
