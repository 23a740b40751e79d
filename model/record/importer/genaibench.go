package importer

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/benchtool"
	"github.com/spillway-llm/spillway/model/record"
)

// genAIBench is the result of one scenario at one concurrency. Its requests are in the order in which they ended.
var genAIBench = format{tool: "genai-bench", marks: [][]string{{"aggregated_metrics"}}, read: readGenAIBench}

func readGenAIBench(s *source, root value) {
	b, totals := s.begin("genai-bench"), root.get("aggregated_metrics")
	b.Concurrency = totals.get("num_concurrency").count()
	b.label = fmt.Sprintf("concurrency-%d", b.Concurrency)
	s.whyEmpty = isTotals

	name := root.get("_time_unit")
	unit, ok := benchtool.TimeUnit(cmp.Or(name.Str, "s"))
	if !ok {
		name.problem("_time_unit is %.40q; it must be s or ms", name.Str)
		return
	}
	for _, v := range root.get("individual_request_metrics").list() {
		r := record.Request{
			TTFT:         v.get("ttft").latency(unit),
			E2E:          v.get("e2e_latency").latency(unit),
			PromptTokens: v.get("num_input_tokens").count(),
			OutputTokens: v.get("num_output_tokens").count(),
			CachedTokens: -1,
		}
		if code := v.get("error_code"); code.given() {
			fail(&r, int(code.Int()), v.get("error_message").String())
		} else {
			succeed(&r)
		}
		s.add(b, r)
	}

	// Only with one client is that also the order of sending. The duration is in seconds, whatever the unit.
	if b.Concurrency == 1 && b.inferSendTimes(totals.get("run_duration").latency(time.Second)) {
		b.warn(warn.SendTimesInferred.Newf("the file has no send times; its one client was taken to send " +
			"each request as the last one ended"))
	} else {
		b.warn(warn.NoSendTimes.Newf("the file has no send times: its latencies and sizes were imported, but " +
			"fit cannot use this run; give the file itself to spillway fit"))
	}
}
