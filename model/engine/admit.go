package engine

import (
	"cmp"
	"slices"
)

// SGLang's constants for looking into its queue, and for output that it cannot foresee.
const (
	lpmMaxQueue    = 128
	lpmShortMatch  = 32
	refreshPasses  = 32
	maxOutputGuess = 4096
)

// build fills p with the next pass, and reports whether there is any work.
func (w *worker) build(p *pass) bool {
	cfg := &w.e.cfg
	p.chunks, p.prefill, w.held = p.chunks[:0], cfg.Costs.Pass, notHeld
	budget := cfg.ChunkTokens
	if w.mixed {
		budget = max(budget-w.batch.Len(), 1)
	}
	room := func() bool {
		return budget > 0 && (cfg.PrefillRequests == 0 || len(p.chunks) < cfg.PrefillRequests)
	}
	if cfg.Scheduler == LlamaCpp {
		w.fillSlots(p)
	}
	for _, r := range w.partial {
		if !w.mixed {
			w.cache.publish(r, r.done) // SGLang shares a chunk as soon as the next is built
		}
		if room() {
			budget = w.schedule(p, r, budget)
		}
	}
	if !w.mixed && w.bounded && len(w.queue) > 0 {
		w.refreshWaiting()
	}
	if cfg.LPM && room() && len(w.queue) > 1 && len(w.queue) <= lpmMaxQueue {
		w.sortByMatch()
	}
	for len(w.queue) > 0 && room() {
		r := w.admit(p)
		if r == nil {
			break
		}
		budget = w.schedule(p, r, budget)
	}
	w.partial = slices.DeleteFunc(w.partial, func(r *Request) bool { return r.done == r.target })
	p.built = len(p.chunks) > 0 || w.batch.Len() > 0 || w.current.built && w.running > 0
	return p.built
}

// refreshWaiting makes the prefixes of waiting requests recent, so that they are
// still there when their turn comes. Under lpm, matching does that in every pass.
func (w *worker) refreshWaiting() {
	if len(w.partial) == 0 && (w.full || w.outOfSlots()) {
		return // SGLang does not look at its queue
	}
	if w.e.cfg.LPM && len(w.queue) <= lpmMaxQueue {
		for _, r := range w.queue {
			w.cache.touch(r.Prompt)
		}
		return
	}
	if w.looks%refreshPasses == 0 {
		for _, r := range slices.Backward(w.queue[:min(len(w.queue), lpmMaxQueue)]) {
			w.cache.touch(r.Prompt)
		}
	}
	w.looks++
}

func (w *worker) outOfSlots() bool { return w.e.cfg.MaxRunning > 0 && w.running >= w.e.cfg.MaxRunning }

// fillSlots gives every free slot a request. llama.cpp then prefills in the order
// of the slots, not of arrival.
func (w *worker) fillSlots(p *pass) {
	if w.e.cfg.MaxRunning == 0 {
		return
	}
	for len(w.queue) > 0 {
		r := w.admit(p)
		if r == nil {
			break
		}
		if w.slotsUsed < w.e.cfg.MaxRunning {
			w.slotsUsed++
			r.slot = w.e.cfg.MaxRunning - w.slotsUsed
		} else {
			r.slot, w.freeSlots = w.freeSlots[0], w.freeSlots[1:]
		}
	}
	slices.SortFunc(w.partial, func(a, b *Request) int { return a.slot - b.slot })
}

// admit moves the queue's head to the running set, or returns nil if it does not
// fit. Nothing overtakes it.
func (w *worker) admit(p *pass) *Request {
	e, r := w.e, w.queue[0]
	if w.outOfSlots() {
		w.held = heldBySlots
		return nil
	}
	if w.full {
		w.held = heldByKV
		return nil
	}
	r.target = r.PromptTokens + r.Generated
	m := w.cache.match(r)
	if w.bounded && w.running > 0 && !w.fits(r, r.target-m.pinned, p) {
		w.held, w.full = heldByKV, true
		if !w.mixed {
			w.cache.touch(r.Prompt) // matching counts as use
		}
		return nil
	}
	w.dequeue(0)
	w.running++
	e.admitted++
	r.stage, r.order = prefilling, e.admitted
	w.cache.acquire(r, m)
	r.done = min(m.tokens, r.target-1) / e.cfg.PageTokens * e.cfg.PageTokens // the last token is always computed
	if !r.started {
		if r.KnownHit {
			r.done = min(r.CachedTokens, r.target-1)
		}
		r.CachedTokens, r.HostTokens = r.done, min(m.host, r.done)
		e.load.CachedTokens += int64(r.CachedTokens)
		e.load.HostHitTokens += int64(r.HostTokens)
	}
	p.prefill += e.cfg.Costs.HostLoad * float64(min(m.host, r.done))
	w.partial = append(w.partial, r)
	e.load.PeakRunning = max(e.load.PeakRunning, w.running)
	e.load.PeakUsedTokens = max(e.load.PeakUsedTokens, w.cache.used())
	return r
}

// schedule adds r's next chunk to p, and returns the budget that is left.
func (w *worker) schedule(p *pass, r *Request, budget int) int {
	cfg := &w.e.cfg
	tokens := min(r.target-r.done, budget)
	p.prefill += float64(tokens) * (cfg.Costs.Token + cfg.Costs.Attention*(float64(r.done)+float64(tokens)/2))
	r.done += tokens
	r.passes++
	r.ComputedTokens += tokens
	w.e.load.PrefillTokens += int64(tokens)
	p.chunks = append(p.chunks, chunk{r, r.done})
	if cfg.Scheduler == VLLM {
		w.cache.publish(r, r.done) // vLLM names blocks as it schedules them
	}
	if !w.mixed {
		tokens = (tokens + cfg.PageTokens - 1) / cfg.PageTokens * cfg.PageTokens
	}
	return budget - tokens
}

func (w *worker) free() int { return w.e.cfg.DeviceTokens - w.cache.used() }

// fits says whether the pool has room for r, which needs that many new tokens,
// and for the output that is kept free.
func (w *worker) fits(r *Request, need int, p *pass) bool {
	cfg := &w.e.cfg
	spare := w.free() - need - cfg.PageTokens
	if spare < w.batch.Len() {
		return false
	}
	if w.e.noDecode || r.decoder != nil || cfg.OutputReserve == nil && w.mixed {
		return true
	}
	w.horizon = append(w.horizon[:0], future{r.OutputTokens - r.Generated, need})
	left := w.horizon[0].left + w.batch.remaining()
	for _, q := range [2]*pass{&w.current, p} {
		for _, c := range q.chunks {
			if c.upto == c.r.target && (q == p || p != &w.current) {
				w.horizon = append(w.horizon, future{c.r.OutputTokens - c.r.Generated, w.cache.freedBy(c.r)})
				left += c.r.OutputTokens - c.r.Generated
			}
		}
	}
	if share := cfg.OutputReserve; share != nil {
		reserve := *share * float64(left)
		if !w.mixed { // SGLang counts the newcomer's output in full
			own := w.horizon[0].left
			reserve += float64(min(own, maxOutputGuess)) - *share*float64(own)
		}
		return float64(spare) >= reserve
	}
	return spare > left+w.running || spare > w.peakGrowth()
}

// future is a request's output to come, and the KV that its end will free.
type future struct{ left, frees int }

// peakGrowth is the most that KV use will rise as the running requests and those
// in horizon decode to their ends. SGLang admits by it when it knows the output
// lengths, as it does under a load test.
func (w *worker) peakGrowth() (peak int) {
	for _, r := range w.batch.requests {
		w.batch.sync(r)
		w.horizon = append(w.horizon, future{r.OutputTokens - r.Generated, w.cache.freedBy(r)})
	}
	slices.SortFunc(w.horizon, func(a, b future) int { return a.left - b.left })
	freed := 0
	for i, f := range w.horizon {
		peak = max(peak, (f.left+1)*(len(w.horizon)-i)-freed)
		freed += f.frees
	}
	return peak
}

// sortByMatch puts the longest cached prefixes first. Of requests that share an
// uncached start, one goes ahead so that the others will find it computed.
func (w *worker) sortByMatch() {
	var first map[uint64]bool
	for _, r := range w.queue {
		r.priority = w.cache.match(r).tokens
		if r.priority > lpmShortMatch || len(r.Prompt) == 0 || r.Prompt[0].Tokens < lpmShortMatch {
			continue
		}
		if first[r.Prompt[0].ID] {
			r.priority = -1
		} else if first == nil {
			first = make(map[uint64]bool, len(w.queue))
		}
		first[r.Prompt[0].ID] = true
	}
	slices.SortStableFunc(w.queue, func(a, b *Request) int { return cmp.Compare(b.priority, a.priority) })
}
