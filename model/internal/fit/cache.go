package fit

import (
	"context"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
)

// fitCache gives c the cache that explains which prefixes hit, and reports whether
// the evidence shows one. If c then has a host tier, the cost of loading from it
// becomes free.
func (f *fitting) fitCache(ctx context.Context, c *candidate) (sized bool) {
	if !f.shape.Shares {
		return false
	}
	sized = f.shape.HitsReported && !f.shape.HitsEstimated && f.sizeCache(ctx, c)
	c.free[cost.HostLoad] = f.Open(cost.HostLoad.Key()) && c.config().HostTokens > 0
	return sized
}

// sizeCache finds that a cache is off, or else the size of the one tier that is
// open. It goes by the hits alone, and not by any time.
func (f *fitting) sizeCache(ctx context.Context, c *candidate) bool {
	wrong, found := f.hitError(ctx, c)
	// A change has to mend a real part of the hits, not the few tokens of a template.
	const mostLeft = 0.7
	leastMended := evidence.TemplateShare * max(found, float64(f.shape.HitTokens))
	mends := func(left float64) bool { return left < mostLeft*wrong && wrong-left > leastMended }

	for _, off := range f.withCachesOff(c) {
		if left, _ := f.hitError(ctx, &off); mends(left) {
			*c = off
			return true
		}
	}

	resize, least := f.openTier(c)
	if resize == nil {
		return false
	}
	allPrompts := f.shape.MeanPrompt * float64(f.shape.Answered)
	size, left := leastOnGrid(float64(least), max(allPrompts, 2*float64(least)), func(size float64) float64 {
		trial := *c
		resize(&trial, int(size))
		left, _ := f.hitError(ctx, &trial)
		return left
	})
	if !mends(left) {
		return false
	}
	resize(c, int(size))
	return true
}

// withCachesOff returns c without each cache that it has only by default.
func (f *fitting) withCachesOff(c *candidate) (all []candidate) {
	if !f.shape.SawHits() && f.Open("kv.no_prefix_cache") {
		off := *c
		off.d.KV.NoPrefixCache = true
		all = append(all, off)
	}
	tier := &c.d.HiCache
	if unsized := tier.Tokens == 0 && tier.SizeGB == 0 && tier.Ratio == 0; unsized && c.config().HostTokens > 0 {
		if d, err := c.d.With("hicache.size_gb=0"); err == nil {
			off := *c
			off.d = *d
			all = append(all, off)
		}
	}
	return all
}

// openTier returns how to size the GPU's pool if that is unknown, and otherwise a
// host tier, with the least that it can hold. It returns nil if neither is open.
func (f *fitting) openTier(c *candidate) (resize func(*candidate, int), least int) {
	pool := c.d.KV.DeviceTokens
	switch {
	case pool == 0 && f.Open("kv.device_tokens"):
		return setPool, max(f.shape.PeakKV, f.shape.Longest+1)
	case pool > 0 && f.Open("hicache.tokens") && c.config().HostTokens == 0:
		return func(c *candidate, tokens int) { c.d.HiCache.Tokens = tokens }, pool
	}
	return nil, 0
}

// hitError replays with the engine's own cache, and returns how many cached tokens
// it gets wrong and how many it finds.
func (p *problem) hitError(ctx context.Context, c *candidate) (wrong, found float64) {
	replay(ctx, p.Runs, c, evidence.SimulatedHits, func(r *evidence.Replay) {
		for i := range r.Shadows {
			a, simulated := &r.Run.Attempts[i], r.Shadows[i].CachedTokens
			if a.Answered() && a.CachedTokens >= 0 && a.Prompt != nil {
				wrong += math.Abs(float64(simulated - a.CachedTokens))
				found += float64(simulated)
			}
		}
	})
	return wrong, found
}

// leastOnGrid minimises a step function between two positive bounds.
//
// Such a function has no slope to follow, so it is taken on a geometric grid, and
// again on finer ones round the best points. Several points may do equally well,
// and the result is the middle of them.
func leastOnGrid(low, high float64, of func(float64) float64) (x, least float64) {
	// Three grids of this many points narrow a range of a thousand to about 1%.
	const grids, points = 3, 14
	for range grids {
		at := func(i int) float64 {
			return low * math.Pow(high/low, float64(min(max(i, 0), points-1))/(points-1))
		}
		values := make([]float64, points)
		parallel.For(points, func(i int) { values[i] = of(at(i)) })

		least = slices.Min(values)
		first, last := slices.Index(values, least), points-1
		for values[last] != least {
			last--
		}
		x = math.Sqrt(at(first) * at(last))
		low, high = at(first-1), at(last+1)
	}
	return x, least
}

// hostByTimes tries sizes of a host tier where the hits may be a client's guesses, which
// hold only until the cache runs out. The times then show whether a host made up for that.
func (s *search) hostByTimes() choice {
	pool := s.best.d.KV.DeviceTokens
	if halfFull := pool > 0 && 2*s.shape.PeakKV > pool; !s.shape.HitsEstimated || !halfFull {
		return choice{}
	}
	if s.best.d.HiCache.Tokens == 0 && s.best.config().HostTokens > 0 {
		return choice{} // it has a size in other units
	}
	set := func(c *candidate, pools float64) {
		c.d.HiCache.Tokens = int(pools * float64(pool))
		c.free[cost.HostLoad] = pools > 0 && s.open(cost.HostLoad.Key())
	}
	return choice{"hicache.tokens", oneRound, over(set, 0, 1.25, 1.6, 2, 2.5, 4, 8), aSetting}
}
