package metric

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Totals lists how many attempts there were, how they ended, and what the server got through.
func Totals(s *record.Summary) *text.Table {
	t := text.NewTable()
	t.Add("requests", sent(s))
	if s.Requests == 0 {
		return t
	}
	addOutcomes(t, s)
	addReplies(t, s)
	addGoodput(t, s)
	if s.CacheReported {
		t.Add("cache hits", units.Share(s.HitRate)+" of prompt tokens")
	}
	if rate := s.Throughput; rate.Requests > 0 {
		t.Add("throughput", fmt.Sprintf("%s ok requests/s, %s prompt tok/s, %s output tok/s",
			text.Figure(rate.Requests), text.Figure(rate.PromptTokens), text.Figure(rate.OutputTokens)))
	}
	return t
}

func sent(s *record.Summary) string {
	words := units.Count(s.Requests)
	if s.Duration > 0 {
		words += " in " + text.Seconds(s.Duration)
	}
	if s.Warmup > 0 {
		words += fmt.Sprintf(", after %s of warm-up", units.Count(s.Warmup))
	}
	return words
}

func addOutcomes(t *text.Table, s *record.Summary) {
	part := func(n int) string {
		return fmt.Sprintf("%s (%s)", units.Count(n), units.Share(float64(n)/float64(s.Requests)))
	}
	t.Add("ok", part(s.Outcomes.OK))
	t.Add("rejected", part(s.Outcomes.Rejected)+rejectionCodes(s))
	if s.Outcomes.Abandoned > 0 {
		t.Add("abandoned", part(s.Outcomes.Abandoned))
	}
	if s.Outcomes.Failed > 0 {
		t.Add("failed", part(s.Outcomes.Failed))
	}
	if len(s.Reasons) > 0 {
		t.Add("reasons", reasons(s))
	}
	if retried(s) {
		ok, requests := s.Final.Outcomes.OK, s.Final.Requests
		t.Add("after retries", fmt.Sprintf("%s of %s ok (%s)",
			units.Count(ok), text.CountOf(requests, "request"), units.Share(float64(ok)/float64(requests))))
	}
}

// addReplies says what was remarkable about the ok replies.
func addReplies(t *text.Table, s *record.Summary) {
	add := func(name string, n int, what string) {
		if n > 0 {
			t.Add(name, fmt.Sprintf("%s of the ok replies (%s) %s",
				units.Count(n), units.Share(float64(n)/float64(s.Outcomes.OK)), what))
		}
	}
	add("no answer", s.Replies.Unanswered, "ended before any answer")
	add("tool calls", s.Replies.CalledTool, "called a tool")
	add("malformed", s.Replies.Malformed, "lacked valid JSON or a valid tool call")
	if s.Buffered() {
		add("buffered", s.Replies.Buffered, "did not come token by token")
	}
}

// addGoodput is silent if goodput is just the ok share again.
func addGoodput(t *text.Table, s *record.Summary) {
	switch someLate := s.Goodput < float64(s.Outcomes.OK)/float64(s.Requests); {
	case FinalGoodput.isNews(s):
		t.Add(Goodput.Name, Goodput.Text(s)+" of attempts ok within the latency targets")
		t.Add(FinalGoodput.Name, FinalGoodput.Text(s)+" of requests, each counted once and timed from its first send")
	case someLate:
		t.Add(Goodput.Name, Goodput.Text(s)+" ok within the latency targets")
	}
}

func rejectionCodes(s *record.Summary) string {
	var parts []string
	for _, code := range slices.Sorted(maps.Keys(s.RejectedByCode)) {
		switch n := s.RejectedByCode[code]; {
		case code == 0: // unknown
		case n == s.Outcomes.Rejected:
			return fmt.Sprintf(", all with %d", code)
		default:
			parts = append(parts, fmt.Sprintf(", %s with %d", units.Count(n), code))
		}
	}
	return strings.Join(parts, "")
}

func reasons(s *record.Summary) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(s.Reasons)) {
		parts = append(parts, reason+" "+units.Count(s.Reasons[reason]))
	}
	return strings.Join(parts, ", ")
}

// Latencies has a row for each time that was measured.
func Latencies(s *record.Summary) *text.Table {
	t := text.NewTable("", "mean", "p50", "p90", "p95", "p99", "max")
	add := func(name string, stats record.Stats) {
		if stats.Max == 0 {
			return
		}
		row := []string{name}
		for _, v := range []float64{stats.Mean, stats.P50, stats.P90, stats.P95, stats.P99, stats.Max} {
			row = append(row, text.Seconds(v))
		}
		t.Add(row...)
	}
	add("TTFT", s.TTFT)
	if s.Answer != s.TTFT {
		add("time to answer", s.Answer)
	}
	add("inter-token", s.ITL)
	add("longest pause", s.MaxGap)
	add("end to end", s.E2E)
	add("time to reject", s.RejectTime)
	return t
}

// Streams has a row for each stream, if there are several.
func Streams(s *record.Summary) *text.Table {
	streams := make([]*record.Summary, len(s.Streams))
	for i := range s.Streams {
		streams[i] = &s.Streams[i]
	}
	metrics := slices.Concat(Set{Rejected, Abandoned, Failed, TTFTP50, TTFTP99}, Goodputs(streams...), Set{HitRate})
	t := text.NewTable(append([]string{"stream", "requests"}, metrics.Names()...)...)
	for _, stream := range streams {
		t.Add(append([]string{stream.Stream, units.Count(stream.Requests)}, metrics.Texts(stream)...)...)
	}
	return t
}

var compared = Set{
	TTFTMean, TTFTP50, TTFTP90, TTFTP99, TTFTMax, ITLMean, E2EMean, Rejected, Abandoned, Failed, HitRate,
}

// Comparison sets predicted beside measured, with the prediction's error.
func Comparison(measured, predicted *record.Summary) *text.Table {
	t := text.NewTable("", "measured", "predicted", "error")
	t.Add("requests", units.Count(measured.Requests), units.Count(predicted.Requests), "")
	for _, m := range compared.WorthShowing(measured, predicted) {
		t.Add(m.Name, m.Text(measured), m.Text(predicted), m.change(measured, predicted))
	}
	return t
}

// ComparisonWithIntervals adds the prediction's intervals to a [Comparison].
func ComparisonWithIntervals(measured *record.Summary, p *model.Prediction) *text.Table {
	intervals := map[string]string{}
	for _, m := range compared {
		if interval, ok := m.Interval(p); ok {
			intervals[m.Name] = m.Format(interval[0]) + " to " + m.Format(interval[1])
		}
	}
	t := Comparison(measured, &p.Summary)
	t.Header = append(t.Header, "90% interval")
	for i, row := range t.Rows {
		t.Rows[i] = append(row, intervals[row[0]])
	}
	return t
}
