package importer

import (
	"cmp"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/model/internal/benchtool"
	"github.com/spillway-llm/spillway/model/record"
)

// aiPerf is profile_export.jsonl, with an object for each request.
var aiPerf = format{tool: "AIPerf", marks: [][]string{{"metadata.request_start_ns"}}, read: readAIPerf}

func readAIPerf(s *source, root value) {
	meta, metrics := root.get("metadata"), root.get("metrics")
	sent := meta.get("request_start_ns").required().moment(time.Nanosecond)
	prompt := metrics.get("usage_prompt_tokens.value", "input_sequence_length.value", "error_isl.value")
	r := record.Request{
		Scheduled:    sent,
		Sent:         sent,
		TTFT:         aiPerfLatency(metrics.get("time_to_first_token")),
		Answer:       aiPerfLatency(metrics.get("time_to_first_output_token")),
		PromptTokens: prompt.count(),
		OutputTokens: metrics.get("usage_completion_tokens.value", "output_sequence_length.value").count(),
		CachedTokens: metrics.get("usage_prompt_cache_read_tokens.value").cached(),
		Warmup:       strings.EqualFold(meta.get("benchmark_phase").Str, "warmup"),
	}
	r.E2E = cmp.Or(
		aiPerfLatency(metrics.get("request_latency")),
		meta.get("request_end_ns").since(sent, time.Nanosecond))
	gaps := metrics.get("inter_chunk_latency")
	unit := aiPerfUnit(gaps)
	for _, gap := range gaps.get("value").list() {
		r.MaxGap = max(r.MaxGap, gap.latency(unit))
	}

	switch failure := root.get("error"); {
	case meta.get("was_cancelled").Bool():
		fail(&r, statusClientClosed, "")
	case failure.given():
		fail(&r, int(failure.get("code").Int()), failure.get("type").Str+" "+failure.get("message").Str)
	default:
		succeed(&r)
	}
	b := s.only("aiperf")
	b.epoch = true
	s.add(b, r)
}

// aiPerfLatency reads a metric, which is a value with its unit.
func aiPerfLatency(metric value) time.Duration {
	return metric.get("value").latency(aiPerfUnit(metric))
}

func aiPerfUnit(metric value) time.Duration {
	name := metric.get("unit")
	unit, ok := benchtool.TimeUnit(cmp.Or(name.Str, "ms"))
	if !ok {
		name.problem("the unit of %s is %.40q; it must be ns, us, ms or s", metric.name, name.Str)
		return time.Millisecond
	}
	return unit
}
