package engine

import "iter"

// SGLang's constants for output whose length it cannot know.
const (
	maxOutputGuess = 4096 // tokens that it expects of a request at most
	firstRatio     = 0.7  // share of that which it keeps free for a running request, at first
	lastShare      = 0.14 // of the first ratio, at which the ratio settles
	settlingSteps  = 600  // decode steps that this takes
	retractMargin  = 20   // tokens a request that it adds to its estimate after a retraction
)

// outputReserve is the KV that admission keeps free for requests that may stop
// early. Their true length plays no part. The scheduler grows bolder with every
// decode step, and learns from a retraction how much of their limits requests use.
type outputReserve struct {
	mayStop      int // running requests of that kind
	first, ratio float64
}

func (o *outputReserve) reset(conservativeness float64) {
	o.first = min(firstRatio*conservativeness, 1)
	o.ratio = o.first
}

func (o *outputReserve) decay(steps int) {
	last := lastShare * o.first
	if o.ratio -= float64(steps) * (o.first - last) / settlingSteps; o.ratio < last {
		o.ratio = last
	}
}

func (o *outputReserve) afterRetraction(b *batch) {
	var made, asked int
	for r := range b.requests.All() {
		made += r.Generated + retractMargin
		asked += r.outputLimit()
	}
	o.ratio = min(float64(made)/float64(asked), 1)
}

// of is what is kept free for a running request.
func (o *outputReserve) of(r *Request) float64 {
	if r.mayStop() {
		return o.ratio * float64(r.outputGuess())
	}
	return float64(r.outputGuess())
}

// fits reports whether the pool has room for r, which needs so many new tokens, and
// for the output that is kept free. The pass being built is p.
func (w *worker) fits(r *Request, need int, p *pass) bool {
	e := w.e
	spare := w.free() - need - e.cfg.PageTokens
	switch {
	case spare < w.batch.len():
		return false
	case e.noDecode || r.decoder != nil:
		return true
	case e.cfg.OutputReserve != nil:
		return float64(spare) >= w.statedReserve(r, p)
	case !e.has(reserveOutput):
		return true
	case r.mayStop():
		ample := spare > (w.running+1)*maxOutputGuess
		return ample || float64(spare-r.outputGuess()) > w.reserved(p)
	}
	ample := w.reserve.mayStop == 0 && spare > w.outputLeft(p)+r.outputLeft()+w.running
	return ample || w.projectionFits(r, need, spare, p)
}

// joining yields the requests that will decode but are not in the batch yet, and
// whether p is the pass that completes their prompts.
func (w *worker) joining(p *pass) iter.Seq2[*Request, bool] {
	return func(yield func(*Request, bool) bool) {
		if p != w.current {
			for _, c := range w.current.chunks {
				if c.isLast() && !yield(c.r, false) {
					return
				}
			}
		}
		for _, c := range p.chunks {
			if c.isLast() && !yield(c.r, true) {
				return
			}
		}
	}
}

// outputLeft is the output that the running requests have yet to generate.
func (w *worker) outputLeft(p *pass) int {
	left := w.batch.remaining()
	for r := range w.joining(p) {
		left += r.outputLeft()
	}
	return left
}

// statedReserve is the rule of Config.OutputReserve. A scheduler with a reserve of its
// own still counts the newcomer's output in full.
func (w *worker) statedReserve(r *Request, p *pass) float64 {
	share := *w.e.cfg.OutputReserve
	if w.e.has(reserveOutput) {
		return share*float64(w.outputLeft(p)) + float64(r.outputGuess())
	}
	return share * float64(w.outputLeft(p)+r.outputLeft())
}

// reserved is what is kept free for all running requests at once. Those that p
// admits are still charged in full.
func (w *worker) reserved(p *pass) float64 {
	var tokens float64
	for r := range w.batch.requests.All() {
		w.batch.sync(r)
		tokens += w.reserve.of(r)
	}
	for r, admitted := range w.joining(p) {
		tokens += w.chargeFor(r, admitted)
	}
	return tokens
}

func (w *worker) chargeFor(r *Request, admitted bool) float64 {
	if admitted {
		return float64(r.outputGuess())
	}
	return w.reserve.of(r)
}

// projectionFits reports whether KV use will rise by less than spare if r, which has an
// exact length and needs so many tokens, is admitted. Requests with exact lengths, as a
// load test sends, are run to their ends; the others are charged their reserve throughout.
func (w *worker) projectionFits(r *Request, need, spare int, p *pass) bool {
	futures := append(w.e.futures[:0], future{r.outputLeft(), need})
	var reserved float64
	add := func(other *Request, admitted bool) {
		if other.mayStop() {
			reserved += w.chargeFor(other, admitted)
		} else {
			// A speculative step may pass the end of a reply.
			futures = append(futures, future{max(other.outputLeft(), 0), other.lease.Own()})
		}
	}
	for other, admitted := range w.joining(p) {
		add(other, admitted)
	}
	for other := range w.batch.requests.All() {
		w.batch.sync(other)
		add(other, false)
	}
	w.e.futures = futures
	return peakIsBelow(futures, float64(spare)-reserved)
}
