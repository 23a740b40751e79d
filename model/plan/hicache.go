package plan

import "github.com/spillway-llm/spillway/model"

const (
	// minSaving is the least share of prefill that is worth a host tier.
	minSaving = 0.05
	// enoughSaving is the share of the best possible saving at which more memory stops paying.
	enoughSaving = 0.95
)

// noCache says why no host tier is advised.
type noCache int

const (
	_ noCache = iota
	prefixCacheOff
	littleReuse  // even an unlimited cache would find too little
	poolUnknown  // kv.device_tokens is missing
	littleMemory // no tier above the GPU pool fits
	littleSaving // the GPU pool already has what the tier would
	noFlag       // a tier would help, but its size cannot be put in the server's terms
)

// cacheChoice is a size for the host tier, in the steps of its hostTier.
type cacheChoice struct {
	steps    int // 0 for none
	top      int // the largest that fits, or that could be of use
	reason   noCache
	saving   float64
	best     float64 // the saving at top
	savingAt func(steps int) float64
	bounded  bool // top is set by memory
	enlarged bool // beyond enoughSaving, to meet the SLO
	wanted   int  // the tokens that would be advised, when reason is noFlag
	curve    hitCurve
}

// sizeCache finds the smallest tier that gains nearly all the prefill saving
// that memory allows. It simulates each size, since running requests crowd the
// GPU and a router splits the traffic, which the LRU curve does not see. All sizes
// run under the limits of d: an unbounded queue would thrash the GPU's cache,
// and credit the tier with what the limit alone achieves.
func (p *planner) sizeCache(h hostTier, d *model.Deployment) cacheChoice {
	c := cacheChoice{curve: replayLRU(p.ctx, p.scenario)}
	device := h.d.KV.DeviceTokens
	switch {
	case h.d.KV.NoPrefixCache:
		c.reason = prefixCacheOff
		return c
	case c.curve.maxHitRate() < minSaving:
		c.reason, c.saving = littleReuse, c.curve.maxHitRate()
		return c
	case device == 0:
		c.reason = poolUnknown
		return c
	}

	// Other draws, and outputs in the cache, reach deeper than this draw's prompts did.
	low := h.stepsAbove(device)
	c.top = max(low, h.stepsAbove(2*int(c.curve.total)+device))
	if ceiling, known := h.ceilingTokens(); known && h.ceilingSteps(ceiling) < c.top {
		c.top, c.bounded = h.ceilingSteps(ceiling), true
	}
	if c.top < low {
		c.reason = littleMemory
		return c
	}

	base := p.missRate(d)
	savings := map[int]float64{}
	c.savingAt = func(steps int) float64 {
		if _, done := savings[steps]; !done {
			savings[steps] = max(0, 1-p.missRate(h.with(d, steps))/max(base, 1e-12))
		}
		return savings[steps]
	}
	if c.best = c.savingAt(c.top); c.best < minSaving {
		c.reason, c.saving = littleSaving, c.best
		return c
	}

	// The curve says where to start.
	floor, ceiling := c.curve.hitRate(device), c.curve.hitRate(h.tokens(c.top))
	guess := h.stepsAbove(c.curve.sizeFor(floor + enoughSaving*(ceiling-floor)))
	c.steps = span{low: low, high: c.top - 1, guess: guess, step: guess / 16}.
		smallest(func(steps int) bool { return c.savingAt(steps) >= enoughSaving*c.best })
	c.saving = c.savingAt(c.steps)
	if h.sizing == byTokens {
		c.reason, c.wanted, c.steps = noFlag, h.tokens(c.steps), 0
	}
	return c
}

// missRate is the share of admitted prompt tokens that d has to compute.
func (p *planner) missRate(d *model.Deployment) float64 {
	work := make([]model.Work, p.draws(10_000, 4))
	each(len(work), func(i int) bool {
		work[i] = p.simulate(p.scenario, d, p.trial(i, nil)).Work
		return true
	})
	var computed, all int64
	for _, w := range work {
		computed, all = computed+w.PrefillTokens, all+w.PrefillTokens+w.CachedTokens
	}
	return float64(computed) / float64(max(all, 1))
}
