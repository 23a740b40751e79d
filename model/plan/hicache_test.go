package plan

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/scenarios"
)

func TestCacheIsTheSmallestThatGainsEnough(t *testing.T) {
	t.Parallel()
	s, d := load(t, shared, "colocated", "overlap=false")
	a := adviseQuickly(t, s, d)
	h := a.HiCache
	// 40 prefixes of 10,000 tokens take 33 GB a rank at 81,920 bytes a token.
	isWhole := h.SizeGB == math.Trunc(h.SizeGB)
	if !h.Enable || h.SizeGB < 30 || h.SizeGB > 45 || !isWhole || math.Abs(h.HostGB-4*h.SizeGB) > 0.01 {
		t.Fatalf("HiCache = %+v", h)
	}
	hitRate := func(gb float64) float64 {
		return simulate(t, s.Sustained(0.1, 500), d, sim.Trial{Seed: 7}, "hicache.size_gb="+plainNumber(gb)).HitRate
	}
	none, best := hitRate(0), hitRate(50)
	gain := func(gb float64) float64 { return (hitRate(gb) - none) / (best - none) }
	if at, below := gain(h.SizeGB), gain(h.SizeGB-5); at < 0.92 || below > 0.92 {
		t.Errorf("%v GB gains %v of the possible, and 5 GB less %v", h.SizeGB, at, below)
	}
	if h.With.CapacityPerS < 1.25*h.Without.CapacityPerS || h.With.TTFTP99S >= h.Without.TTFTP99S {
		t.Errorf("with = %+v, without = %+v", h.With, h.Without)
	}
}

func TestCacheGrowsForTheSLO(t *testing.T) {
	t.Parallel()
	s, d := load(t, shared, "colocated", "overlap=false")
	first := adviseQuickly(t, s, d)
	most := simulate(t, s, d, sim.Trial{Seed: s.Seed}, "hicache.size_gb=50").HitRate
	s.SLO.MinHitRate = new((first.Predicted.HitRate + most) / 2)
	a := adviseQuickly(t, s, d)
	if !a.Feasible || a.HiCache.SizeGB <= first.HiCache.SizeGB || a.HiCache.SizeGB >= 50 {
		t.Errorf("feasible = %v at %v GB, against %v GB without the target",
			a.Feasible, a.HiCache.SizeGB, first.HiCache.SizeGB)
	}
}

func TestPresentCacheIsLeftAlone(t *testing.T) {
	for name, c := range map[string]struct{ sets, says, code string }{
		"large enough": {sets: "hicache.size_gb=45", says: "gain nearly all"},
		"useless":      {sets: "hicache.size_gb=45 streams.0.prefix=null", says: "distinct", code: "hicache_useless"},
		"unknown size": {sets: "hicache.size_gb=45 model=null", says: "is unknown", code: "cost_unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			a := planFor(t, shared, "colocated", append(strings.Fields(c.sets), "load=0.5")...)
			touches := strings.Contains(strings.Join(slices.Concat(a.Flags.Server, a.Flags.Remove), " "), "cache")
			if touches || !a.HiCache.Enable {
				t.Errorf("flags = %+v, cache = %+v", a.Flags, a.HiCache)
			}
			wantWhy(t, a, "Keep HiCache as it is", c.says)
			wantCodes(t, a, strings.Fields(c.code)...)
		})
	}
}

func TestLengthsAloneAreNotCalledDistinct(t *testing.T) {
	t.Parallel()
	s, d := load(t, "burst", "colocated")
	entries := slices.Repeat([]scenarios.Entry{{PromptTokens: 500, OutputTokens: 1}}, 20)
	a := adviseQuickly(t, s.Replay([]scenarios.Replayed{{Name: "log", Entries: entries}}), d)
	if !strings.Contains(a.HiCache.Reason, "does not mean that none do") {
		t.Error(a.HiCache.Reason)
	}
	wantCodes(t, a, "no_prefix_identity")
}

func TestCacheCases(t *testing.T) {
	for _, c := range []struct {
		name       string
		sets       []string
		flag, says string
		code       string
	}{
		{name: "no model", sets: []string{"model=null"}, flag: "--hicache-ratio", code: "model_unknown"},
		{name: "no memory given", sets: []string{"host=null"}, flag: "--hicache-size", code: "memory_unknown"},
		{name: "no reserve", sets: []string{"host={memory_gb: 100}"}, flag: "--hicache-size", code: "no_reserve"},
		{name: "vllm", sets: []string{"engine=vllm"}, flag: "--kv-offloading-size", code: "shared_memory"},
		{
			name: "vllm before its flag", sets: []string{"engine=vllm", "engine_version=0.11.0"},
			says: "--kv-offloading-size, needs vLLM 0.14.0",
		},
		{name: "vllm in pd", sets: []string{"engine=vllm", "mode=pd"}, says: `would replace the connector`},
		{name: "generic", sets: []string{"engine=generic"}, says: "Set engine"},
		{
			name: "too small now", sets: []string{"hicache.size_gb=10"},
			flag: "--hicache-size", code: "hicache_below_gpu_pool",
		},
		{
			name: "no pool given", sets: []string{"kv.device_tokens=0"},
			says: "without kv.device_tokens", code: "device_tokens_unknown",
		},
		{name: "memory below the pool", sets: []string{"host.memory_gb=100"}, says: "only 60 GB is usable"},
		{name: "pool is enough", sets: []string{"kv.device_tokens=500k"}, says: "already holds"},
		{name: "caching off", sets: []string{"kv.no_prefix_cache=true"}, says: "turned off"},
		{name: "vllm without a model", sets: []string{"engine=vllm", "model=null"}, says: "Set model"},
		{name: "round robin", sets: []string{"replicas=4", "host.memory_gb=100"}, code: "routing_ignores_cache"},
	} {
		t.Run(c.name, func(t *testing.T) {
			a := planFor(t, shared, "colocated", append(c.sets, "overlap=false", "load=0.5")...)
			if a.HiCache.Enable != (c.flag != "") || c.flag != "" && !slices.Contains(a.Flags.Server, c.flag) {
				t.Errorf("flags = %v, want %q", a.Flags.Server, c.flag)
			}
			wantWhy(t, a, c.says)
			if c.code != "" {
				wantCodes(t, a, c.code)
			}
		})
	}
}

// Of 40 GB, SGLang keeps 10 GiB free whatever the reserve, which leaves 29.26.
func TestSizeLeavesWhatSGLangKeepsFree(t *testing.T) {
	for _, host := range []string{"host={memory_gb: 40}", "host={memory_gb: 40, reserve_gb: 3}"} {
		t.Run(host, func(t *testing.T) {
			a := planFor(t, shared, "colocated", host, "tp=1", "kv.bytes_per_token=100000", "kv.device_tokens=100k",
				"hicache.size_gb=37", "load=0.5")
			if a.HiCache.SizeGB < 25 || a.HiCache.SizeGB > 29 {
				t.Errorf("flags = %v", a.Flags.Server)
			}
			wantCodes(t, a, "no_reserve")
			tooLarge := func(f Finding) bool { return strings.Contains(f.Message, "At most 29 GB a rank fits") }
			if !slices.ContainsFunc(a.Review, tooLarge) {
				t.Errorf("review = %v", a.Review)
			}
		})
	}
}

// llama.cpp starts with 8,192 MiB, which at 100,000 bytes a token hold 8 of these prompts.
func TestPromptCacheStartsFromItsDefault(t *testing.T) {
	server := []string{
		"engine=llama.cpp", "prefill.tokens_per_s=3300", "kv.bytes_per_token=100000", "kv.device_tokens=24k",
		"max_running_requests=2", "load=0.5",
	}
	plan := func(t *testing.T, sets ...string) *Advice { return planFor(t, shared, "", append(sets, server...)...) }
	t.Run("enough", func(t *testing.T) {
		a := plan(t, "streams.0.prefix.groups=1")
		wantWords(t, a.Flags.Server, "")
		wantWhy(t, a, "stays at its default of 8,192 MiB")
	})
	t.Run("back to the default", func(t *testing.T) {
		t.Parallel()
		s, d := load(t, shared, "", append([]string{"streams.0.prefix.groups=3", "hicache.size_gb=90"}, server...)...)
		a := adviseQuickly(t, s, d)
		wantReproduced(t, s, d, a)
		if a.Predicted.HitRate < 0.8 {
			t.Errorf("the hit rate is %v with %+v", a.Predicted.HitRate, a.Flags)
		}
	})
	t.Run("too small", func(t *testing.T) {
		a := plan(t)
		// With two slots and no tier, 1 prompt in 20 would find its prefix.
		if h := a.HiCache; !h.Enable || h.HostGB < 30 || h.Without.HitRate < 0.1 || a.Flags.Server[0] != "--cache-ram" {
			t.Errorf("flags = %v, cache = %+v, without = %+v", a.Flags.Server, h, h.Without)
		}
		wantWhy(t, a, "against the default of 8,192 MiB", "stores each prompt whole")
	})
	t.Run("too large", func(t *testing.T) {
		a := plan(t, "host={memory_gb: 8, reserve_gb: 4}")
		wantWords(t, a.Flags.Server, "--cache-ram 3776")
		wantCodes(t, a, "hicache_does_not_fit")
	})
}

// TestTierCeilings works each ceiling out by hand, for 200 usable GB.
func TestTierCeilings(t *testing.T) {
	for _, c := range []struct {
		sets           string
		value          float64 // of the flag
		hostGB, nodeGB float64
	}{
		{"", 50, 200, 200},
		{"dp=2", 25, 200, 200},
		{"dp=2 dp_attention=true", 50, 200, 200},
		{"host.numa_nodes=2", 50, 200, 100},
		// Two of the four ranks share 66.7 GB.
		{"host.numa_nodes=3", 33, 132, 66},
		// The indexer adds 8,052 to 70,272 bytes.
		{"model=deepseek-v3.2", 44, 196.17, 196.17},
		// A ratio, at 8,206 bytes a token.
		{"model=deepseek-v4-flash kv.device_tokens=801536", 7.6, 199.96, 199.96},
		// SGLang keeps 10.74 GB free, and vLLM nothing.
		{"host.memory_gb=200 host.reserve_gb=0", 47, 188, 188},
		{"host.memory_gb=200 host.reserve_gb=0 engine=vllm", 186, 199.72, 199.72},
		// GiB over all TP ranks, for each DP rank.
		{"engine=vllm", 186, 199.72, 199.72},
		{"engine=vllm dp=2", 93, 199.72, 199.72},
		// MiB.
		{"engine=llama.cpp", 190720, 199.98, 199.98},
	} {
		tier := tierOf(t, strings.Fields(c.sets)...)
		steps, _ := tier.Ceiling()
		_, value := tier.Setting(steps)
		got := describeTier(tier, steps)
		if value != c.value || math.Abs(got.HostGB-c.hostGB) > 0.01 || math.Abs(got.NodeGB-c.nodeGB) > 0.01 {
			t.Errorf("%s: %v takes %v GB, %v a node; want %v, %v, %v",
				c.sets, value, got.HostGB, got.NodeGB, c.value, c.hostGB, c.nodeGB)
		}
	}
}

func tierOf(t *testing.T, sets ...string) hosttier.Tier {
	t.Helper()
	_, d := load(t, "burst", "colocated", sets...)
	tier, err := hosttier.New(d)
	if err != nil {
		t.Fatal(err)
	}
	return tier
}

// A token of MLA takes 70,272 bytes on every rank, so 23 GiB hold 351,435 if there is one copy.
func TestVLLMStoresMLAOnce(t *testing.T) {
	for sets, want := range map[string]int{
		"model=deepseek-v3":                       351_435,
		"model=deepseek-v3 engine_version=0.14.0": 351_435 / 8,
		"model=llama-3.3-70b":                     23 << 30 / 327_680, // its ranks hold different heads
	} {
		tier := tierOf(t, strings.Fields("engine=vllm tp=8 "+sets)...)
		got := describeTier(tier, 23)
		if got.Tokens != want || math.Abs(got.HostGB-24.696) > 0.002 {
			t.Errorf("%s: 23 GiB hold %d tokens in %v GB, want %d", sets, got.Tokens, got.HostGB, want)
		}
	}
}
