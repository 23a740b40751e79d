package importer

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/internal/benchtool"
	"github.com/spillway-llm/spillway/model/record"
)

// benchServing is the result of two tools that grew from one script. Each run
// is an object, with a list for each field of its requests.
var benchServing = format{
	tool:  "vllm bench serve, sglang bench_serving",
	marks: [][]string{{"ttfts", "input_lens"}, {"completed", "total_input_tokens"}},
	read:  readBenchServing,
}

// Send times that were worked out are believed if they end within the larger
// of these from the duration that the benchmark reports.
const (
	durationSlack = 0.1 // of that duration
	leastSlack    = 500 * time.Millisecond
)

func readBenchServing(s *source, root value) {
	b := s.begin(benchtool.Script(s.ctx, root.Result))
	b.Server = benchtool.Server(s.ctx, root.Result)
	limit := root.get("max_concurrency").count()
	b.label = "rate-" + cmp.Or(root.get("request_rate").String(), "inf")
	if limit > 0 {
		b.label += fmt.Sprintf("-concurrency-%d", limit)
	}
	if !root.get("ttfts").given() { // a later run in the file may have them
		s.whyEmpty = isTotals + ". To import its requests, run vllm bench serve with " +
			"--save-result --save-detailed, or sglang bench_serving with --output-details"
		return
	}

	unpaced := benchtool.Unpaced(s.ctx, root.Result)
	readBenchLists(s, root, b, unpaced)
	if unpaced {
		b.Concurrency = limit
	}
	switch {
	case root.get("start_times").given():
	case unpaced && b.inferSendTimes(root.get("duration").latency(time.Second)):
		b.warn(warn.SendTimesInferred.Newf("the file has no send times; they were worked out from its unlimited " +
			"rate, by which each request is sent as soon as a client is free"))
	default:
		b.warn(warn.NoSendTimes.Newf("the file has no send times: its latencies and sizes were imported, but it " +
			"shows nothing of queueing or throughput, and fit cannot use it; measure with spillway run, or with a " +
			"vllm bench serve that saves start_times"))
	}
}

// benchLists has an entry in each list for every request, in order of sending.
type benchLists struct {
	ttfts, inputs, outputs, starts, waits, gaps, latencies, errors, cached []value
}

func benchListsOf(root value) *benchLists {
	ttfts := root.get("ttfts").list()
	list := func(v value) []value {
		items := v.list()
		if len(items) == len(ttfts) {
			return items
		}
		if v.given() {
			v.problem("%s has %d entries and ttfts has %d; each needs one for every request",
				v.name, len(items), len(ttfts))
		}
		return make([]value, len(ttfts))
	}
	return &benchLists{
		ttfts:     ttfts,
		inputs:    list(root.get("input_lens").required()),
		outputs:   list(root.get("output_lens").required()),
		starts:    list(root.get("start_times")),
		waits:     list(root.get("queue_times")),
		gaps:      list(root.get("itls")),
		latencies: list(root.get("latencies")),
		errors:    list(root.get("errors")),
		cached:    list(root.get("cached_tokens")),
	}
}

func readBenchLists(s *source, root value, b *benchmark, unpaced bool) {
	lists := benchListsOf(root)
	var previous time.Duration
	for i := 0; i < len(lists.ttfts) && s.ctx.Err() == nil; i++ {
		r := lists.request(i)
		switch start := lists.starts[i]; {
		case r.Outcome != record.OK:
			r.Sent = cmp.Or(r.Sent, previous) // it may have failed before its start was noted
		case start.Exists() && !start.given():
			start.problem("start_times is null or NaN for a request that succeeded")
		}
		r.Scheduled, previous = r.Sent, r.Sent
		if !unpaced && r.Sent > 0 {
			r.Scheduled -= lists.waits[i].latency(time.Second)
		}
		s.add(b, r)
	}
}

func (l *benchLists) request(i int) record.Request {
	r := record.Request{
		Sent:         l.starts[i].moment(time.Second),
		TTFT:         l.ttfts[i].latency(time.Second),
		E2E:          l.latencies[i].latency(time.Second),
		PromptTokens: l.inputs[i].count(),
		OutputTokens: l.outputs[i].count(),
		CachedTokens: l.cached[i].cached(),
	}
	var decode time.Duration
	for _, v := range l.gaps[i].fullList() {
		gap := v.latency(time.Second)
		decode += gap
		r.MaxGap = max(r.MaxGap, gap)
	}
	if decodeKnown := decode > 0 || r.OutputTokens == 1; r.E2E == 0 && decodeKnown {
		r.E2E = r.TTFT + decode
	}
	if text := l.errors[i].String(); text != "" {
		fail(&r, 0, text)
	} else {
		succeed(&r)
	}
	return r
}

// inferSendTimes replays the benchmark's own rule on its latencies, and keeps
// the result only if that ends when the benchmark says it did.
func (b *benchmark) inferSendTimes(duration time.Duration) bool {
	if b.Len() == 0 {
		return false
	}
	someWaited := b.Concurrency > 0 && b.Concurrency < b.Len()
	sent := make([]time.Duration, b.Len())
	if someWaited {
		sent = b.closedLoopTimes(b.Concurrency)
	}
	var end time.Duration
	for i, r := range b.All() {
		end = max(end, sent[i]+r.E2E)
	}

	checkable := duration > 0 && !b.has(lacksEnd)
	slack := max(time.Duration(durationSlack*float64(duration)), leastSlack)
	if checkable && (end-duration).Abs() > slack {
		b.warn(warn.DurationDiffers.Newf("by its latencies the benchmark would have taken %s, but it says %s",
			units.Duration(end), units.Duration(duration)))
		return false
	}
	if someWaited && !checkable {
		return false
	}
	b.edit(func(i int, r *record.Request) { r.Scheduled, r.Sent = sent[i], sent[i] })
	return true
}
