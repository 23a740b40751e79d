package engine

import (
	"testing"
	"time"
)

func TestWaitingKeepsAPrefixCached(t *testing.T) {
	// Two prefixes are cached, and a long prompt then evicts one. The older would go,
	// but its next user is in the queue by then.
	older, newer := distinct(0, 1000), distinct(1, 1000)
	arrivals := []arrival{
		{0, 0, older, 1},
		{2 * time.Second, 0, newer, 1},
		{4 * time.Second, 0, distinct(2, 4000), 1},
		{4*time.Second + ms, 0, distinct(3, 1000), 1},
		{4*time.Second + 2*ms, 0, older, 1},
	}
	for name, c := range map[string]struct {
		cfg    Config
		cached int
	}{
		"SGLang": {Config{}, 999},
		"lpm":    {Config{LPM: true}, 999},
		"vLLM":   {Config{Scheduler: VLLM}, 0},
	} {
		c.cfg.Costs, c.cfg.ChunkTokens, c.cfg.DeviceTokens = Costs{Token: 1e-3}, 100, 6000
		if got, _ := play(t, c.cfg, arrivals); got[4].Cached != c.cached {
			t.Errorf("%s: %d tokens were still cached, want %d", name, got[4].Cached, c.cached)
		}
	}
}

func TestARetryFindsOnlyChunksCommittedBeforeTheAbort(t *testing.T) {
	// The hang-up is seen as the second chunk ends, with the third already launched.
	prompt := distinct(0, 5000)
	got, load := play(t, Config{Costs: Costs{Token: 1e-3}, ChunkTokens: 1000, Overlap: true},
		[]arrival{{0, 1500 * ms, prompt, 1}, {10 * time.Second, 0, prompt, 1}})
	if wasted := load.PrefillTokens - int64(5000-got[1].Cached); got[1].Cached != 2000 || wasted != 3000 {
		t.Errorf("the first try computed %d tokens and left %d, want 3000 and 2000", wasted, got[1].Cached)
	}
}
