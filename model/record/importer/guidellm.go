package importer

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

var (
	prefixSetting = regexp.MustCompile(`\bprefix_tokens\W+(\d{1,8})\b`)
	prefixCount   = regexp.MustCompile(`\bprefix_count\W+(\d+)`)
)

func (s *source) readGuideLLM(root value) {
	for _, level := range root.get("benchmarks").list() {
		b := s.begin("guidellm")
		b.epoch = true
		b.Server.Model = level.get("config.backend.model", "worker.backend_model").Str
		b.prefixTokens = commonPrefix(level.get("config.requests.data", "request_loader.data").String())
		strategy := level.get("config.strategy", "args.strategy")
		b.label = strategy.get("type_").Str
		rate := strategy.get("rate")
		switch {
		case b.label == "synchronous":
			b.Concurrency = 1
		case b.label == "concurrent":
			b.Concurrency = strategy.get("streams", "max_concurrency").count()
			b.label += fmt.Sprintf("-%d", b.Concurrency)
		case rate.given():
			b.label += fmt.Sprintf("-%.3g", rate.Num)
		}
		requests, listed := level.get("requests").required(), 0
		for _, group := range []string{"successful", "errored", "incomplete"} {
			for _, request := range requests.get(group).list() {
				if r, sent := guideRequest(request, group, rate.given()); sent {
					s.add(b, r)
				}
				listed++
			}
		}
		if limit := strategy.get("max_concurrency").count(); b.label == "throughput" && limit < len(b.Requests) {
			b.Concurrency = limit
		}
		if total := level.get("metrics.request_totals.total", "request_totals.total").count(); total > listed {
			b.Complete, b.Stopped = false, fmt.Sprintf("GuideLLM kept only %d of its %d requests", listed, total)
			b.warn(record.WarnNoSendTimes, "the file lists a sample of the requests, so the load on the server is unknown and fit cannot use it; run GuideLLM without request sampling")
		}
	}
}

// commonPrefix reads GuideLLM's data settings, which it saves as Python text.
func commonPrefix(settings string) int {
	lengths, count := prefixSetting.FindAllStringSubmatch(settings, 2), prefixCount.FindStringSubmatch(settings)
	if len(lengths) != 1 || count != nil && count[1] != "1" {
		return 0
	}
	tokens, _ := strconv.Atoi(lengths[0][1])
	return tokens
}

func guideRequest(v value, group string, paced bool) (r record.Request, sent bool) {
	info := v.get("info", "scheduler_info")
	timings := info.get("timings")
	start := v.get("request_start_time", "start_time", "info.timings.request_start")
	if group == "successful" {
		start.required()
	}
	if r.Sent = start.moment(time.Second); r.Sent == 0 || group == "incomplete" && timings.given() && !timings.get("request_start").given() {
		return r, false // still in GuideLLM's own queue when the benchmark ended
	}
	if r.Scheduled = r.Sent; paced { // other strategies aim every request at the start
		r.Scheduled = cmp.Or(info.get("timings.targeted_start", "targeted_start_time").moment(time.Second), r.Sent)
	}
	r.TTFT = cmp.Or(v.get("time_to_first_token_ms").latency(time.Millisecond),
		v.get("info.timings.first_token_iteration", "first_token_time").since(r.Sent, time.Second))
	r.E2E = cmp.Or(v.get("request_latency").latency(time.Second),
		v.get("request_end_time", "end_time", "info.timings.request_end").since(r.Sent, time.Second))
	r.PromptTokens, r.OutputTokens = v.get("prompt_tokens").count(), v.get("output_tokens").count()
	r.CachedTokens = v.get("cached_tokens", "input_metrics.cached_tokens").cached()
	switch group {
	case "successful":
		succeed(&r)
	case "errored":
		text, _, _ := strings.Cut(v.get("info.error", "error").String(), "For more information")
		fail(&r, 0, text)
	default:
		r.Outcome, r.Reason = record.Abandoned, record.ReasonInterrupted
	}
	return r, true
}
