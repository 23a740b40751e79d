package plan

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model"
)

func TestCacheIsTheSmallestThatGainsEnough(t *testing.T) {
	t.Parallel()
	s, d := load(t, shared, "colocated", "overlap=false")
	a := adviseQuickly(t, s, d)
	h := a.HiCache
	// 40 prefixes of 10,000 tokens take 33 GB a rank at 81,920 bytes a token.
	if !h.Enable || h.SizeGB < 30 || h.SizeGB > 45 || h.SizeGB != math.Trunc(h.SizeGB) || math.Abs(h.HostGB-4*h.SizeGB) > 0.01 {
		t.Fatalf("HiCache = %+v", h)
	}
	hitRate := func(gb float64) float64 {
		return simulate(t, s.Sustained(0.1, 500), d, model.Trial{Seed: 7}, "hicache.size_gb="+plainNumber(gb)).HitRate
	}
	none, best := hitRate(0), hitRate(50)
	gain := func(gb float64) float64 { return (hitRate(gb) - none) / (best - none) }
	if at, below := gain(h.SizeGB), gain(h.SizeGB-5); at < 0.92 || below > 0.92 {
		t.Errorf("%v GB gains %v of the possible, and 5 GB less %v", h.SizeGB, at, below)
	}
	if h.With.CapacityPerS < 2*h.Without.CapacityPerS || h.With.TTFTP99S >= h.Without.TTFTP99S {
		t.Errorf("with = %+v, without = %+v", h.With, h.Without)
	}
}

func TestCacheGrowsForTheSLO(t *testing.T) {
	t.Parallel()
	s, d := load(t, shared, "colocated", "overlap=false")
	first := adviseQuickly(t, s, d)
	most := simulate(t, s, d, model.Trial{Seed: s.Seed}, "hicache.size_gb=50").HitRate
	s.SLO.MinHitRate = new((first.Predicted.HitRate + most) / 2)
	if a := adviseQuickly(t, s, d); !a.Feasible || a.HiCache.SizeGB <= first.HiCache.SizeGB || a.HiCache.SizeGB >= 50 {
		t.Errorf("feasible = %v at %v GB, against %v GB without the target", a.Feasible, a.HiCache.SizeGB, first.HiCache.SizeGB)
	}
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
		{name: "vllm", sets: []string{"engine=vllm"}, flag: "--kv-offloading-size"},
		{name: "too small now", sets: []string{"hicache.size_gb=10"}, flag: "--hicache-size", code: "hicache_below_gpu_pool"},
		{name: "no pool given", sets: []string{"kv.device_tokens=0"}, says: "without kv.device_tokens", code: "device_tokens_unknown"},
		{name: "memory below the pool", sets: []string{"host.memory_gb=100"}, says: "only 60 GB is usable"},
		{name: "pool is enough", sets: []string{"kv.device_tokens=500k"}, says: "already holds"},
		{name: "caching off", sets: []string{"kv.no_prefix_cache=true"}, says: "turned off"},
		{name: "vllm without a model", sets: []string{"engine=vllm", "model=null"}, says: "Set model"},
		{name: "spread by round robin", sets: []string{"replicas=4", "host.memory_gb=100"}, code: "routing_ignores_cache"},
	} {
		t.Run(c.name, func(t *testing.T) {
			a := planFor(t, shared, "colocated", append(c.sets, "overlap=false", "load=0.5")...)
			if a.HiCache.Enable != (c.flag != "") || c.flag != "" && !slices.Contains(a.Flags.Server, c.flag) {
				t.Errorf("flags = %v, want %q", a.Flags.Server, c.flag)
			}
			if why := strings.Join(a.Why, " "); !strings.Contains(why, c.says) {
				t.Errorf("%q is not in %q", c.says, why)
			}
			if c.code != "" {
				wantCodes(t, a, c.code)
			}
		})
	}
}

// TestTierCeilings works each ceiling out by hand, for 200 usable GB.
func TestTierCeilings(t *testing.T) {
	for _, c := range []struct {
		sets           []string
		value          float64 // of the flag
		hostGB, nodeGB float64
	}{
		{nil, 50, 200, 200},
		{[]string{"dp=2"}, 25, 200, 200},
		{[]string{"dp=2", "dp_attention=true"}, 50, 200, 200},
		{[]string{"host.numa_nodes=2"}, 50, 200, 100},
		{[]string{"host.numa_nodes=3"}, 33, 132, 66},                                          // two of the four ranks share 66.7 GB
		{[]string{"model=deepseek-v3.2"}, 44, 196.17, 196.17},                                 // the indexer adds 8,052 to 70,272 bytes
		{[]string{"model=deepseek-v4-flash", "kv.device_tokens=801536"}, 7.6, 199.96, 199.96}, // 8,206 bytes a token
		{[]string{"engine=vllm"}, 186, 199.72, 199.72},                                        // GiB over all ranks
		{[]string{"engine=llama.cpp"}, 190720, 199.98, 199.98},                                // MiB
	} {
		_, d := load(t, "burst", "colocated", c.sets...)
		h, err := newHostTier(d)
		if err != nil {
			t.Fatal(err)
		}
		ceiling, _ := h.ceilingTokens()
		steps := h.ceilingSteps(ceiling)
		got, flags := h.describe(steps), h.flags(steps)
		if !slices.Contains(flags, strconv.FormatFloat(c.value, 'f', -1, 64)) || math.Abs(got.HostGB-c.hostGB) > 0.01 || math.Abs(got.NodeGB-c.nodeGB) > 0.01 {
			t.Errorf("%v: %v takes %v GB, %v a node; want %v, %v, %v", c.sets, flags, got.HostGB, got.NodeGB, c.value, c.hostGB, c.nodeGB)
		}
	}
}
