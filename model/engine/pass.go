package engine

import "math"

const (
	// steadySeconds bounds a stretch of prefill when the server's speed drifts, since a
	// stretch runs at one speed. It is half of the usual period of a drift.
	steadySeconds = 5
	// retrySteps is how often a waiter is tried again while the reserve for output
	// shrinks. The server tries at every step, in which the reserve changes little.
	retrySteps = 16
)

// pass is prefill chunks, a decode step, or with mixed passes both.
type pass struct {
	built   bool
	chunks  []chunk
	loaded  int  // tokens from the host
	decodes bool // known once it is planned
}

// chunk is the tokens of a prompt between two places.
type chunk struct {
	r        *Request
	from, to int
}

func (c chunk) tokens() int { return c.to - c.from }

func (c chunk) isLast() bool { return c.to == c.r.target }

func (w *worker) begin() activity {
	builtAhead := w.next.built
	if builtAhead {
		w.current, w.next = w.next, w.current
	} else {
		w.intake()
		w.build(w.current)
	}
	for _, c := range w.current.chunks {
		if !c.r.begun {
			c.r.begun, c.r.Begun = true, w.e.now
		}
	}
	switch {
	case len(w.current.chunks) > 0:
		return prefills
	case w.batch.len() > 0, w.overruns:
		return decodes
	case builtAhead:
		return emptied
	}
	w.reserve.reset(w.e.cfg.Conservativeness)
	return idle
}

func (w *worker) plan(mayDecode bool) stretch {
	p := w.current
	if w.e.cfg.Overlap {
		// The next pass is fixed as this one starts, so an arrival waits for both.
		w.intake()
		w.build(w.next)
		w.next.built = true
	}
	if w.overruns && len(p.chunks) == 0 && w.batch.len() == 0 {
		p.decodes = false
		return stretch{first: w.e.cfg.Costs.Time(Work{Decoding: 1}), passes: 1}
	}
	passes := math.MaxInt
	if p.decodes = mayDecode && w.joinsDecode(p); p.decodes {
		passes = w.makeRoom()
	}
	switch {
	case len(p.chunks) > 0:
		passes = min(passes, w.chunkRepeats())
	case w.mustLookSoon():
		passes = 1
	case !p.decodes:
		return stretch{}
	}
	run := stretch{first: w.timeOf(p, 0), passes: passes}
	if passes > 1 {
		run.rise = w.timeOf(p, 1) - run.first
	}
	return run
}

// joinsDecode reports whether the running requests take a step in p.
func (w *worker) joinsDecode(p *pass) bool {
	switch {
	case w.batch.len() == 0:
		return false
	case len(p.chunks) == 0:
		return true
	case w.bounded && w.e.has(mixWithoutRetracting) && w.batch.stepsWithin(w.free()) == 0:
		return false
	}
	return w.e.has(mixedPasses)
}

// mustLookSoon reports whether the next pass differs from one without chunks.
func (w *worker) mustLookSoon() bool { return len(w.next.chunks) > 0 || w.lookAgain }

// timeOf is the time of p when it has been repeated so many times.
func (w *worker) timeOf(p *pass, repeats float64) float64 {
	work := Work{LoadedTokens: float64(p.loaded)}
	for _, c := range p.chunks {
		tokens := float64(c.tokens())
		work.AddChunk(float64(c.from)+repeats*tokens, tokens)
	}
	if p.decodes {
		w.batch.addTo(&work, repeats)
	}
	return w.e.cfg.Costs.Time(work)
}

// makeRoom retracts requests until a decode step fits. It returns how many steps can
// run before the scheduler has a choice to make.
func (w *worker) makeRoom() int {
	w.retractUntilStepFits()
	if w.e.cfg.EveryToken {
		return 1
	}
	steps := w.batch.untilFinish()
	if !w.bounded {
		return steps
	}
	if fit := w.batch.stepsWithin(w.free()); fit > 0 { // a lone request is let finish
		steps = min(steps, fit)
	}
	if w.held == heldByKV && w.keepsTrying() {
		steps = min(steps, retrySteps)
	}
	return steps
}

func (w *worker) retractUntilStepFits() {
	for w.bounded && w.batch.len() > 1 && w.batch.stepsWithin(w.free()) == 0 {
		r := w.batch.victim(w.e)
		w.retract(r)
		w.requeue(r)
		w.reserve.afterRetraction(&w.batch)
	}
}

// chunkRepeats is how many passes in a row hold nothing but a full chunk of the
// current pass's prompt, were nothing to arrive.
func (w *worker) chunkRepeats() int {
	p := w.current
	if len(p.chunks) != 1 || len(w.partial) != 1 {
		return 1
	}
	c := p.chunks[0]
	// The last chunk is left out, as other prompts may join it.
	further := (c.r.target - c.r.done - 1) / c.tokens()
	if further <= 0 || !w.isSteady(p, c) || w.next.built && !w.isSteady(w.next, c) {
		return 1
	}
	costs := &w.e.cfg.Costs
	seconds := costs.Time(Work{NewTokens: float64(c.tokens())})
	hidden := seconds < costs.Floor || p.decodes && seconds < costs.weightTime(float64(w.batch.len()))
	switch {
	case w.e.cfg.EveryToken, w.lookAgain, hidden: // in the last, times do not rise evenly
		return 1
	case w.e.cfg.Slowdown != nil && seconds*float64(further) > steadySeconds:
		return 1 + int(steadySeconds/seconds)
	}
	return 1 + further
}

// isSteady reports whether p holds just a chunk like c, which takes the whole budget.
func (w *worker) isSteady(p *pass, c chunk) bool {
	if len(p.chunks) != 1 || p.loaded > 0 {
		return false
	}
	only := p.chunks[0]
	return only.r == c.r && only.r == w.partial[0] && only.tokens() == w.budget()
}

func (w *worker) finish(passes int, seconds float64) {
	p := w.current
	w.account(p, seconds)
	w.overruns = false
	if passes > 1 && len(p.chunks) > 0 {
		w.repeatChunk(passes - 1)
	}
	if p.decodes {
		w.finishSteps(passes)
	}
	for _, c := range p.chunks {
		w.finishChunk(c)
	}
	p.built, p.chunks = false, p.chunks[:0]
}

func (w *worker) account(p *pass, seconds float64) {
	load := &w.e.load
	switch {
	case len(p.chunks) > 0:
		load.PrefillTime += seconds
	case p.decodes:
		load.DecodeTime += seconds
	}
	load.wait(w.held, seconds)
}

// repeatChunk does what building the current pass's chunk so many more times would have done.
func (w *worker) repeatChunk(times int) {
	c := &w.current.chunks[0]
	tokens := times * c.tokens()
	c.from, c.to = c.from+tokens, c.to+tokens
	if w.next.built {
		c = &w.next.chunks[0]
		c.from, c.to = c.from+tokens, c.to+tokens
	}
	w.compute(c.r, tokens)
	if w.e.has(shareWhenNextIsBuilt) {
		w.cache.Publish(&c.r.lease, c.from)
	}
	w.refreshWaiting(times)
}

func (w *worker) finishSteps(steps int) {
	w.cache.Grow(w.batch.gain(steps) * w.batch.len())
	w.e.load.PeakUsedTokens = max(w.e.load.PeakUsedTokens, w.cache.Used())
	if len(w.current.chunks) == 0 {
		w.reserve.decay(steps)
	}
	w.batch.advance(w.e, steps)
	for r := w.batch.popFinished(w.e); r != nil; r = w.batch.popFinished(w.e) {
		w.complete(r)
	}
}

func (w *worker) finishChunk(c chunk) {
	e, r := w.e, c.r
	r.passes--
	discarded := r.aborted && !c.isLast() && e.has(discardAbortedChunks)
	if !discarded {
		w.cache.Publish(&r.lease, c.to)
	}
	switch {
	case r.aborted && r.passes == 0:
		w.forgetPartial(r)
		w.vacate(r, false)
		e.endAborted(r)
	case !c.isLast():
	case r.decoder != nil:
		w.vacate(r, true)
		e.transfer(r)
	case e.token(r):
		w.complete(r)
	default:
		w.batch.add(r)
	}
}

func (w *worker) complete(r *Request) {
	w.overruns = w.e.cfg.Overlap && w.e.has(stepPastEnd) && !w.e.noDecode
	w.vacate(r, true)
	w.e.end(r, Finished, 0)
}
