package servers

import (
	"slices"
	"testing"
)

// changes states, for each release after a server's first, something that holds of it and not of the one before.
// A new profile needs a row here.
var changes = map[string]func(*Profile) bool{
	"sglang 0.4.10": func(p *Profile) bool {
		return p.QueueLimit(false) == WaitingPerRank && p.QueueLimit(true) == NoQueueLimit &&
			p.HostCache.KeptFreeBytes == 10<<30
	},
	"sglang 0.5.3": func(p *Profile) bool {
		return p.Takes("priority_scheduling") && p.Defaults.PriorityThreshold == 10 && !p.Wire.LowPriorityFirst
	},
	"sglang 0.5.8": func(p *Profile) bool {
		return p.NameOf("waiting_timeout") == "SGLANG_QUEUED_TIMEOUT_MS" && p.TimesOutWaiting(false)
	},
	"sglang 0.5.9":  func(p *Profile) bool { return p.NameOf("waiting_timeout") == "SGLANG_REQ_WAITING_TIMEOUT" },
	"sglang 0.5.10": func(p *Profile) bool { return !p.Wire.ShedsByCutting && p.Takes("no_priority_preemption") },
	"sglang 0.5.20": func(p *Profile) bool {
		return p.TimesOutWaiting(true) && p.Defaults.OnGPU("l4", 24).ChunkTokens == 4096
	},
	"sglang 1.0.1": func(p *Profile) bool { return !p.Takes("dp_attention") && !p.Limits.PrefillTokensCapChunk },

	"vllm 0.10.0": func(p *Profile) bool { return p.Takes("overlap") && !p.Defaults.Overlap },
	"vllm 0.14.0": func(p *Profile) bool {
		return p.Defaults.Overlap && p.Takes("hicache.size_gb") && p.HostCache.NotInPD
	},
	"vllm 0.16.0": func(p *Profile) bool { return !p.Log.PromptRateCountsHits },
	"vllm 0.29.0": func(p *Profile) bool {
		return p.QueueLimit(true) == UnfinishedPerServer && p.Limits.Tokens && p.HostCache.LatentStoredOnce &&
			p.APIServers(0, 4) == 4 && p.APIServers(1, 4) == 1
	},
	"vllm 0.34.0": func(p *Profile) bool { return p.Defaults.OnGPU("dgx-spark", 128).ChunkTokens == 2048 },

	"llama.cpp b6800": func(p *Profile) bool {
		return p.HostCache.DefaultUnits*p.HostCache.UnitBytes == 8<<30 && p.HostCache.WholeCopies
	},
	"llama.cpp b9222": func(p *Profile) bool { return p.Takes("kv.no_prefix_cache") },
}

func TestEachReleaseChangesWhatItShould(t *testing.T) {
	checked := 0
	for name, profiles := range releases() {
		for i, p := range profiles[1:] {
			holds, ok := changes[name+" "+p.Release]
			if !ok {
				t.Errorf("%s %s has no row in changes", name, p.Release)
				continue
			}
			if before := profiles[i]; holds(before) || !holds(p) {
				t.Errorf("%s: the change holds of %s: %v, and of %s: %v",
					name, before.Release, holds(before), p.Release, holds(p))
			}
			checked++
		}
	}
	if checked != len(changes) {
		t.Errorf("%d rows of changes name no profile", len(changes)-checked)
	}
}

func everyProfile() []*Profile {
	var all []*Profile
	for _, profiles := range releases() {
		all = append(all, profiles...)
	}
	return all
}

// Strict decoding checks a profile's keys. This checks the words that its values are made of.
func TestProfilesUseKnownWords(t *testing.T) {
	for _, p := range everyProfile() {
		t.Run(p.Name+"/"+p.Release, func(t *testing.T) {
			oneOf(t, p.Kind, KindEngine, KindRouter, KindOther)
			oneOf(t, p.Limits.Queue, NoQueueLimit, WaitingPerRank, UnfinishedPerServer)
			for _, spellings := range []map[string]Setting{p.Settings, p.Facts, p.NotSimulated} {
				for _, s := range spellings {
					oneOf(t, s.Type, Count, Integer, Number, Text, On, Off, Seconds, Milliseconds, Addresses)
				}
			}
			for fact := range p.Facts {
				oneOf(t, fact, factVersion, factModel, factServedModel, factContextTokens, factInputTokens, factRole,
					factCacheReport, factHostCache, factSpeculation, factLowPriorityFirst, factAttentionRanks,
					factPrefillTokens, factRankSlots, factPoolPages, factConfigFile, factWorkers, factDecodeWorkers,
					factPD)
			}
			for _, metric := range p.Metrics {
				oneOf(t, metric.Role, "", RoleValue, RoleQueued, RoleRunning, RoleUsage, RoleInfo)
			}
			for reason := range p.Phrases {
				oneOf(t, reason, slices.Concat(failureReasons, sheddingReasons)...)
			}
			for cause := range p.Refusals {
				if _, ok := Engine(GenericEngine, "").Refusals[cause]; !ok {
					t.Errorf("the generic engine has no refusal for %s", cause)
				}
			}
			if p.Kind == KindEngine {
				oneOf(t, p.Front.Router, Names(KindRouter)...)
			}
		})
	}
}

func oneOf[T comparable](t *testing.T, word T, known ...T) {
	t.Helper()
	if !slices.Contains(known, word) {
		t.Errorf("%v is not one of %v", word, known)
	}
}

func TestALimitComesWithItsFlag(t *testing.T) {
	for _, p := range everyProfile() {
		if p.Name == GenericEngine {
			continue // it enforces what a deployment states, and has no flags
		}
		for key, exists := range map[string]bool{
			"max_queued_requests": p.Limits.Queue != NoQueueLimit,
			"max_queued_tokens":   p.Limits.Tokens,
			"waiting_timeout":     p.Limits.WaitingTimeout,
			"hicache.size_gb":     p.HostCache.UnitBytes > 0,
		} {
			if p.Takes(key) != exists {
				t.Errorf("%s %s: the rules for %s and its flag disagree", p.Name, p.Release, key)
			}
		}
	}
}

func TestSaysWhyAQueueLimitDoesNothing(t *testing.T) {
	for _, c := range []struct {
		engine, version string
		pd              bool
		want            string
	}{
		{"sglang", "1.0.1", false, ""},
		{"sglang", "1.0.1", true, "SGLang ignores --max-queued-requests in PD mode"},
		{"vllm", "0.35.0", true, ""},
		{"vllm", "0.11.0", false, "vLLM has no queue limit before 0.29.0"},
		{"llama.cpp", "b9222", false, "llama.cpp has no queue limit"},
	} {
		if got := Engine(c.engine, c.version).WhyNoQueueLimit(c.pd); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestFindsMetrics(t *testing.T) {
	m, ok := FindMetric("sglang_num_queue_reqs")
	if !ok || m.Role != RoleQueued || m.Server.MetricOf(Waiting) != m.Name || m.Name != "sglang:num_queue_reqs" {
		t.Errorf("found %+v, %v", m, ok)
	}
	if _, ok := FindMetric("go_goroutines"); ok {
		t.Error("found a metric of no server's")
	}
}
