package importer

import (
	"time"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// llmPerf is *_individual_responses.json, with an object for each request and no send times.
var llmPerf = format{
	tool:  "LLMPerf",
	marks: [][]string{{"end_to_end_latency_s", "number_input_tokens"}, {"error_code", "error_msg"}},
	read:  readLLMPerf,
}

func readLLMPerf(s *source, root value) {
	b := s.only("llmperf")
	if b.Len() == 0 {
		b.warn(warn.NoSendTimes.Newf("the file has no send times: its latencies and sizes were imported, " +
			"but it shows nothing of queueing or throughput, and fit cannot use it; measure with spillway run"))
	}
	r := record.Request{
		TTFT:         root.get("ttft_s").latency(time.Second),
		E2E:          root.get("end_to_end_latency_s").latency(time.Second),
		PromptTokens: root.get("number_input_tokens").count(),
		OutputTokens: root.get("number_output_tokens").count(),
		CachedTokens: -1,
	}
	if code := root.get("error_code"); code.given() {
		fail(&r, int(code.Int()), root.get("error_msg").String())
	} else {
		succeed(&r)
	}
	s.add(b, r)
}
