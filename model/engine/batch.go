package engine

import (
	"container/heap"
	"math"
	"slices"
	"time"
)

// batch is the set of decoding requests, as a heap by the step at which each
// finishes. A run of steps changes only its counters, whatever its length.
type batch struct {
	requests  []*Request
	steps     int64
	context   int64 // sum of the requests' prompt and output so far
	finishSum int64
}

func (b *batch) Len() int { return len(b.requests) }

func (b *batch) Less(i, j int) bool {
	x, y := b.requests[i], b.requests[j]
	return x.finish < y.finish || x.finish == y.finish && x.order < y.order
}

func (b *batch) Swap(i, j int) {
	b.requests[i], b.requests[j] = b.requests[j], b.requests[i]
	b.requests[i].index, b.requests[j].index = i, j
}

func (b *batch) Push(x any) {
	r := x.(*Request)
	r.index = len(b.requests)
	b.requests = append(b.requests, r)
}

func (b *batch) Pop() any {
	r := b.requests[len(b.requests)-1]
	b.requests = b.requests[:len(b.requests)-1]
	return r
}

func (b *batch) add(r *Request) {
	r.stage = decoding
	r.joined, r.finish = b.steps, b.steps+int64(r.OutputTokens-r.Generated)
	b.context += int64(r.PromptTokens + r.Generated)
	b.finishSum += r.finish
	heap.Push(b, r)
}

func (b *batch) remove(r *Request) {
	b.sync(r)
	b.context -= int64(r.PromptTokens + r.Generated)
	b.finishSum -= r.finish
	heap.Remove(b, r.index)
}

func (b *batch) removeCancelled(removed func(*Request)) {
	for {
		i := slices.IndexFunc(b.requests, func(r *Request) bool { return r.cancelled })
		if i < 0 {
			return
		}
		r := b.requests[i]
		b.remove(r)
		removed(r)
	}
}

// sync credits r with the steps run since it was last looked at.
func (b *batch) sync(r *Request) {
	n := int(b.steps - r.joined)
	r.Generated += n
	r.private += n
	r.joined = b.steps
}

// untilFinish is the number of steps before some request is complete.
func (b *batch) untilFinish() int { return int(b.requests[0].finish - b.steps) }

// remaining is the output that the batch has yet to generate.
func (b *batch) remaining() int { return int(b.finishSum - b.steps*int64(b.Len())) }

// variable is the part of the next step's time that depends on the batch.
func (b *batch) variable(c *Costs) float64 {
	return c.StepRequest*float64(b.Len()) + c.StepToken*float64(b.context)
}

// advance runs steps, and calls finished for each request that they complete.
func (b *batch) advance(e *Engine, steps int, finished func(*Request)) {
	b.steps += int64(steps)
	b.context += int64(steps * b.Len())
	e.load.DecodedTokens += int64(steps * b.Len())
	if e.cfg.EveryToken {
		for _, r := range b.requests {
			b.sync(r)
			e.notify(Token, r, 0)
		}
	}
	for b.Len() > 0 && b.untilFinish() <= 0 {
		r := b.requests[0]
		b.remove(r)
		finished(r)
	}
}

// decodeRun is a stretch of steps whose times rise evenly, as every step adds a
// token to each request's context.
type decodeRun struct {
	start       time.Duration
	first, rise float64
	steps       int
}

func (b *batch) run(e *Engine, steps int) decodeRun {
	if e.cfg.EveryToken {
		steps = 1
	}
	c, slow := &e.cfg.Costs, e.slowdown()
	return decodeRun{e.now, slow * (c.Step + b.variable(c)), slow * c.StepToken * float64(b.Len()), steps}
}

func (d *decodeRun) end() time.Duration {
	k := float64(d.steps)
	return d.start + duration(k*d.first+d.rise*k*(k-1)/2)
}

// cutAt ends the run with the step that is under way at now, and reports whether
// that shortened it.
func (d *decodeRun) cutAt(now time.Duration) bool {
	if d.steps <= 1 {
		return false
	}
	t, p := (now - d.start).Seconds(), d.first-d.rise/2
	done := 2 * t / (p + math.Sqrt(p*p+2*d.rise*t)) // the root of the sum above, safe at rise = 0
	if !(done+1 < float64(d.steps)) {
		return false
	}
	d.steps = int(done) + 1
	return true
}

// maxSpan keeps absurd costs from overflowing the clock.
const maxSpan = 1e6

func duration(seconds float64) time.Duration { return time.Duration(min(seconds, maxSpan) * 1e9) }
