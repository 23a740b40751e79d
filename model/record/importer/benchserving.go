package importer

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
)

// readBenchServing reads one run of vllm bench serve or of sglang
// bench_serving, which grew from one script and keep a list for each field.
func (s *source) readBenchServing(root value) {
	format := "vllm-bench"
	if root.get("server_info").Exists() || root.get("dataset_name").Exists() && !root.get("model_id").Exists() {
		format = "sglang-bench"
	}
	b := s.begin(format)
	b.Server = benchServer(root)
	rate, limit := root.get("request_rate"), root.get("max_concurrency").count()
	// Infinity has become null by now.
	unpaced := rate.Exists() && (!rate.given() || strings.HasPrefix(strings.ToLower(rate.Str), "inf")) && !root.get("ramp_up_strategy").given()
	if b.label = "rate-" + cmp.Or(rate.String(), "inf"); limit > 0 {
		b.label += fmt.Sprintf("-concurrency-%d", limit)
	}
	if !root.get("ttfts").given() {
		s.totalsOnly = true // a later run in the file may have details
		return
	}
	s.readLists(root, b, unpaced)
	if unpaced {
		b.Concurrency = limit
	}
	switch {
	case root.get("start_times").given():
	case unpaced && b.inferSendTimes(root.get("duration").latency(time.Second)):
		b.warn(record.WarnSendTimesInferred, "the file has no send times; they were worked out from its unlimited rate, by which each request is sent as soon as a client is free")
	default:
		b.warn(record.WarnNoSendTimes, "the file has no send times: its latencies and sizes were imported, but it shows nothing of queueing or throughput, and fit cannot use it; measure with spillway run, or with a vllm bench serve that saves start_times")
	}
}

func (s *source) readLists(root value, b *benchmark, unpaced bool) {
	ttfts := root.get("ttfts").list()
	column := func(v value) []value {
		items := v.list()
		if len(items) != len(ttfts) {
			if v.given() {
				v.problem("%s has %d entries and ttfts has %d; each needs one for every request", v.name, len(items), len(ttfts))
			}
			return make([]value, len(ttfts))
		}
		return items
	}
	inputs, outputs := column(root.get("input_lens").required()), column(root.get("output_lens").required())
	starts, waits := column(root.get("start_times")), column(root.get("queue_times"))
	gaps, latencies := column(root.get("itls")), column(root.get("latencies"))
	errs, cached := column(root.get("errors")), column(root.get("cached_tokens"))
	var previous time.Duration
	for i := range ttfts {
		r := record.Request{
			Sent: starts[i].moment(time.Second), TTFT: ttfts[i].latency(time.Second), E2E: latencies[i].latency(time.Second),
			PromptTokens: inputs[i].count(), OutputTokens: outputs[i].count(), CachedTokens: cached[i].cached(),
		}
		var decode time.Duration
		for _, v := range gaps[i].list() {
			gap := v.latency(time.Second)
			decode, r.MaxGap = decode+gap, max(r.MaxGap, gap)
		}
		if r.E2E == 0 && (decode > 0 || r.OutputTokens == 1) {
			r.E2E = r.TTFT + decode
		}
		if succeed(&r); errs[i].String() != "" {
			fail(&r, 0, errs[i].String())
		}
		if r.Sent == 0 && r.Outcome != record.OK {
			r.Sent = previous // it failed before its start was noted, and the lists are in sending order
		}
		if r.Scheduled, previous = r.Sent, r.Sent; !unpaced && r.Sent > 0 {
			r.Scheduled -= waits[i].latency(time.Second)
		}
		s.add(b, r)
	}
}

// inferSendTimes replays the benchmark's own rule on its latencies, and keeps
// the result only if that ends when the benchmark says it did.
func (b *benchmark) inferSendTimes(duration time.Duration) bool {
	if len(b.Requests) == 0 {
		return false
	}
	free := make([]time.Duration, min(cmp.Or(b.Concurrency, math.MaxInt), len(b.Requests))) // sorted
	sent, known := make([]time.Duration, len(b.Requests)), true
	waits := len(free) < len(b.Requests)
	var end time.Duration
	for i, r := range b.Requests {
		known = known && (r.E2E > 0 || r.Outcome != record.OK)
		if waits {
			sent[i], free = free[0], free[1:]
			at, _ := slices.BinarySearch(free, sent[i]+r.E2E)
			free = slices.Insert(free, at, sent[i]+r.E2E)
		}
		end = max(end, sent[i]+r.E2E)
	}
	if known && duration > 0 && (end-duration).Abs() > max(duration/10, time.Second/2) {
		b.warn("duration_differs", "by its latencies the benchmark would have taken %s, but it says %s", units.Duration(end), units.Duration(duration))
		return false
	}
	if waits && (!known || duration == 0) {
		return false
	}
	for i := range b.Requests {
		b.Requests[i].Scheduled, b.Requests[i].Sent = sent[i], sent[i]
	}
	return true
}

// benchServer keeps only chosen fields, since server_info also holds API keys.
func benchServer(root value) record.Server {
	info := root.get("server_info")
	number := func(paths ...string) int { return int(min(max(info.get(paths...).Num, 0), math.MaxInt32)) }
	server := record.Server{
		Model: cmp.Or(root.get("model_id").Str, info.get("served_model_name", "model_path").Str), Version: info.get("version").Str,
		SchedulePolicy: info.get("schedule_policy").Str, KVDtype: info.get("kv_cache_dtype").Str,
		TP: number("tp_size"), DP: number("dp_size"), DPAttention: info.get("enable_dp_attention").Type == gjson.True,
		ChunkTokens: number("chunked_prefill_size"), PageTokens: number("page_size"),
		MaxQueuedRequests: number("max_queued_requests"), MaxRunningRequests: number("max_running_requests"),
		DeviceTokens: number("max_total_num_tokens"), ContextTokens: number("context_length"),
	}
	if server.HiCache = info.get("enable_hierarchical_cache").Type == gjson.True; server.HiCache {
		server.HiCacheSizeGB, server.HiCacheRatio = float64(number("hicache_size")), min(max(info.get("hicache_ratio").Num, 0), math.MaxInt32)
		server.HiCacheWritePolicy = info.get("hicache_write_policy").Str
	}
	switch backend := strings.ToLower(root.get("backend").Str); {
	case server.TP > 0 || strings.HasPrefix(backend, "sglang"):
		server.Engine = "sglang"
	case strings.HasPrefix(backend, "vllm"):
		server.Engine = "vllm"
	}
	return server
}
