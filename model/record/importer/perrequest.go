package importer

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/record"
)

// This file has the formats with one JSON object for each request.

func (s *source) readAIPerf(root value) {
	b := s.only("aiperf")
	b.epoch = true
	meta, metrics := root.get("metadata"), root.get("metrics")
	unit := func(metric value) time.Duration {
		name := metric.get("unit")
		d, err := time.ParseDuration("1" + strings.NewReplacer("seconds", "s", "sec", "s").Replace(strings.ToLower(cmp.Or(name.Str, "ms"))))
		if err != nil || d <= 0 || d > time.Second {
			name.problem("the unit of %s is %.40q; it must be ns, us, ms or s", metric.name, name.Str)
			return time.Millisecond
		}
		return d
	}
	ttft, latency, gaps := metrics.get("time_to_first_token"), metrics.get("request_latency"), metrics.get("inter_chunk_latency")
	r := record.Request{
		Sent:         meta.get("request_start_ns").required().moment(time.Nanosecond),
		TTFT:         ttft.get("value").latency(unit(ttft)),
		PromptTokens: metrics.get("usage_prompt_tokens.value", "input_sequence_length.value", "error_isl.value").count(),
		OutputTokens: metrics.get("usage_completion_tokens.value", "output_sequence_length.value").count(),
		CachedTokens: metrics.get("usage_prompt_cache_read_tokens.value").cached(),
		Warmup:       strings.EqualFold(meta.get("benchmark_phase").Str, "warmup"),
	}
	r.Scheduled = r.Sent
	r.E2E = cmp.Or(latency.get("value").latency(unit(latency)), meta.get("request_end_ns").since(r.Sent, time.Nanosecond))
	gapUnit := unit(gaps)
	for _, gap := range gaps.get("value").list() {
		r.MaxGap = max(r.MaxGap, gap.latency(gapUnit))
	}
	switch e := root.get("error"); {
	case meta.get("was_cancelled").Bool():
		fail(&r, statusClientClosed, "")
	case e.given():
		fail(&r, int(e.get("code").Int()), e.get("type").Str+" "+e.get("message").Str)
	default:
		succeed(&r)
	}
	s.add(b, r)
}

func (s *source) readInferencePerf(root value) {
	info := root.get("info")
	reply := info.get("response_metrics", "response_info")
	if !reply.given() {
		reply = info // before the fields were grouped
	}
	computed, usage := root.get("computed_metrics"), reply.get("server_usage")
	r := record.Request{Sent: root.get("start_time").required().moment(time.Second)}
	r.Scheduled, r.E2E = r.Sent, root.get("end_time").since(r.Sent, time.Second)
	r.PromptTokens = cmp.Or(usage.get("prompt_tokens").count(), info.get("request_metrics.text.input_tokens", "input_tokens").count(), computed.get("input_tokens").count())
	r.OutputTokens = cmp.Or(usage.get("completion_tokens").count(), reply.get("output_tokens").count(), computed.get("output_tokens").count())
	r.CachedTokens = usage.get("prompt_tokens_details.cached_tokens").cached()
	times := reply.get("output_token_times").list()
	if len(times) == 0 {
		times = reply.get("chunk_times").list()
	}
	var previous time.Duration
	for i, v := range times {
		at := v.since(r.Sent, time.Second)
		if i == 0 {
			r.TTFT = at
		} else {
			r.MaxGap = max(r.MaxGap, at-previous)
		}
		previous = at
	}
	r.TTFT = cmp.Or(r.TTFT, computed.get("time_to_first_token").latency(time.Second))
	if e := root.get("error"); e.given() {
		fail(&r, 0, e.get("error_type").Str+" "+e.get("error_msg").Str)
	} else {
		succeed(&r)
	}
	s.add(s.only("inference-perf"), r)
}

// readLLMServingSim reads times taken inside vLLM. Its arrival_time is on
// another clock than the rest, so a request starts when it was queued.
func (s *source) readLLMServingSim(root value) {
	b := s.only("llmservingsim")
	if len(b.Requests) == 0 {
		b.Server = servingSimServer(filepath.Join(filepath.Dir(s.problems.Path), "meta.json"))
	}
	r := record.Request{
		Sent: root.get("queued_ts").required().moment(time.Second), CachedTokens: -1,
		PromptTokens: root.get("input_toks").count(), OutputTokens: root.get("output_toks").required().count(),
	}
	r.Scheduled = r.Sent
	r.TTFT, r.E2E = root.get("first_token_ts").since(r.Sent, time.Second), root.get("last_token_ts").since(r.Sent, time.Second)
	succeed(&r)
	s.add(b, r)
}

// servingSimServer reads the settings saved beside the requests, if they are there.
func servingSimServer(path string) record.Server {
	data, err := textfile.ReadFile(path)
	version, settings := gjson.GetBytes(data, "vllm_version"), gjson.GetBytes(data, "engine_kwargs")
	if err != nil || !version.Exists() {
		return record.Server{}
	}
	number := func(key string) int { return int(max(settings.Get(key).Int(), 0)) }
	return record.Server{
		Engine: "vllm", Version: version.Str, Model: settings.Get("model").Str,
		TP: number("tensor_parallel_size"), DP: number("data_parallel_size"),
		MaxRunningRequests: number("max_num_seqs"), ChunkTokens: number("max_num_batched_tokens"),
	}
}
