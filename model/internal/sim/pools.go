package sim

import (
	"time"

	"github.com/spillway-llm/spillway/model/engine"
)

// startPools starts the engine that streams share, and then one for each stream that has replicas of its own.
func (s *simulation) startPools(cfg engine.Config) {
	s.pools = []*engine.Engine{engine.New(cfg, s.observe)}
	for i := range s.tenants {
		t := &s.tenants[i]
		if t.pool = s.pools[0]; t.Replicas > 0 {
			own := cfg
			own.Replicas, own.Resizes = t.Replicas, nil
			t.pool = engine.New(own, s.observe)
			s.pools = append(s.pools, t.pool)
		}
	}
}

func (s *simulation) poolOf(stream int) *engine.Engine {
	if s.tenants == nil {
		return s.pools[0]
	}
	return s.tenants[stream].pool
}

// nextInside is the pool with the earliest event, and the time of that.
func (s *simulation) nextInside() (first *engine.Engine, at time.Duration) {
	at = never
	for _, pool := range s.pools {
		if next, ok := pool.Next(); ok && next < at {
			first, at = pool, next
		}
	}
	return first, at
}

// work adds up the pools. Of their times it keeps the longest, which is where a bottleneck shows.
func (s *simulation) work() Work {
	w := Work{WastedTokens: s.wasted, Recovery: s.recovery.longest.Seconds()}
	for _, pool := range s.pools {
		load := pool.Load()
		w.PrefillTokens += load.PrefillTokens
		w.CachedTokens += load.CachedTokens
		w.HostHitTokens += load.HostHitTokens
		w.Retractions += load.Retractions
		w.PeakWaiting, w.PeakRunning = max(w.PeakWaiting, load.PeakWaiting), max(w.PeakRunning, load.PeakRunning)
		w.PeakKVTokens = max(w.PeakKVTokens, load.PeakUsedTokens)
		w.PrefillTime, w.DecodeTime = max(w.PrefillTime, load.PrefillTime), max(w.DecodeTime, load.DecodeTime)
		w.SlotWait, w.KVWait = max(w.SlotWait, load.SlotWait), max(w.KVWait, load.KVWait)
	}
	return w
}
