package importer

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/benchtool"
	"github.com/spillway-llm/spillway/model/record"
)

// guideLLM is benchmarks.json, with a benchmark for each level of load. Where
// two paths are given for a field, the later is that of older releases.
var guideLLM = format{tool: "GuideLLM", marks: [][]string{{"benchmarks"}}, read: readGuideLLM}

// The lists in which GuideLLM keeps its requests.
const (
	guideSuccessful = "successful"
	guideErrored    = "errored"
	guideIncomplete = "incomplete"
)

func readGuideLLM(s *source, root value) {
	for _, level := range root.get("benchmarks").list() {
		readGuideLevel(s, level, root.get("config.spec.data"))
	}
}

// readGuideLevel is given the data settings at the top of the file, where releases from 0.8 keep them.
func readGuideLevel(s *source, level, data value) {
	b := s.begin("guidellm")
	b.epoch = true
	b.Server.Model = level.get("config.backend.model", "worker.backend_model").Str
	b.prefixTokens = benchtool.CommonPrefix(
		cmp.Or(data.String(), level.get("config.requests.data", "request_loader.data").String()))
	window := level.get("scheduler_metrics")
	from, to := window.get("measure_start_time").moment(time.Second), window.get("measure_end_time").moment(time.Second)
	strategy := level.get("config.strategy", "args.strategy")
	paced := strategy.get("rate").given()

	requests, listed := level.get("requests").required(), 0
	for _, list := range []string{guideSuccessful, guideErrored, guideIncomplete} {
		for _, request := range requests.get(list).list() {
			if r, sent := guideRequest(request, list, paced); sent {
				// GuideLLM's own TTFT counts a request that was waiting for its first token at some time in the window.
				answered := r.Sent + cmp.Or(r.TTFT, r.E2E)
				r.Warmup = to > from && (answered < from || r.Sent > to)
				s.add(b, r)
			}
			listed++
		}
	}
	b.label, b.Concurrency = guideStrategy(strategy, b.Len())

	if total := level.get("metrics.request_totals.total", "request_totals.total").count(); total > listed {
		b.Complete, b.Stopped = false, fmt.Sprintf("GuideLLM kept only %d of its %d requests", listed, total)
		b.warn(warn.NoSendTimes.Newf("the file lists a sample of the requests, so the load on the server is unknown " +
			"and fit cannot use this run; give the file itself to spillway fit, " +
			"or run GuideLLM without request sampling"))
		s.whyEmpty = isTotals + ". To import its requests, run GuideLLM without request sampling"
	}
}

// guideStrategy names the way in which so many requests were sent, and returns the clients of a closed loop.
func guideStrategy(strategy value, requests int) (label string, clients int) {
	kind, rate := strategy.get("type_").Str, strategy.get("rate")
	switch {
	case kind == "synchronous":
		return kind, 1
	case kind == "concurrent":
		clients = strategy.get("streams", "max_concurrency").count()
		return fmt.Sprintf("%s-%d", kind, clients), clients
	case rate.given():
		return fmt.Sprintf("%s-%.3g", kind, rate.Num), 0
	}
	// Sending as fast as possible is a closed loop if the cap on requests in flight was reached.
	if limit := strategy.get("max_concurrency").count(); kind == "throughput" && limit < requests {
		return kind, limit
	}
	return kind, 0
}

// guideRequest reads a request of one of the lists. It was not sent if it was
// still in GuideLLM's own queue when the benchmark ended.
func guideRequest(v value, list string, paced bool) (r record.Request, sent bool) {
	info := v.get("info", "scheduler_info")
	start := v.get("request_start_time", "start_time", "info.timings.request_start")
	if list == guideSuccessful {
		start.required()
	}
	r.Sent = start.moment(time.Second)
	timings := info.get("timings")
	neverStarted := list == guideIncomplete && timings.given() && !timings.get("request_start").given()
	if r.Sent == 0 || neverStarted {
		return r, false
	}

	r.Scheduled = r.Sent
	if paced { // other strategies aim every request at the start
		r.Scheduled = cmp.Or(info.get("timings.targeted_start", "targeted_start_time").moment(time.Second), r.Sent)
	}
	r.TTFT = cmp.Or(
		v.get("time_to_first_token_ms").latency(time.Millisecond),
		v.get("info.timings.first_token_iteration", "first_token_time").since(r.Sent, time.Second))
	r.E2E = cmp.Or(
		v.get("request_latency").latency(time.Second),
		v.get("request_end_time", "end_time", "info.timings.request_end").since(r.Sent, time.Second))
	r.PromptTokens, r.OutputTokens = v.get("prompt_tokens").count(), v.get("output_tokens").count()
	r.CachedTokens = v.get("cached_tokens", "input_metrics.cached_tokens").cached()
	readBody(&r, v.get("request_args").Str)

	switch list {
	case guideSuccessful:
		succeed(&r)
	case guideErrored:
		text, _, _ := strings.Cut(v.get("info.error", "error").String(), "For more information") // then comes a link
		fail(&r, 0, text)
	default:
		r.Outcome, r.Reason = record.Abandoned, record.ReasonInterrupted
	}
	return r, true
}
