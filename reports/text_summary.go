package reports

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/model/record"
)

// WriteSummary writes a run's outcomes, latencies and throughput under title, and says whether they
// were measured or predicted. It leaves s.Warnings to [WriteWarnings], since they go to stderr.
func WriteSummary(w io.Writer, title string, s record.Summary) error {
	var b strings.Builder
	if title != "" {
		b.WriteString(Plain(title))
		if s.Kind != "" && !strings.Contains(strings.ToLower(title), string(s.Kind)) {
			fmt.Fprintf(&b, " (%s)", Plain(string(s.Kind)))
		}
		b.WriteByte('\n')
	}
	b.WriteString(outcomeTable(s).text())
	for _, t := range []*table{latencyTable(s), streamTable(s)} {
		if len(t.Rows) > 0 {
			b.WriteString("\n" + t.text())
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// WriteWarnings writes each distinct warning as a wrapped paragraph.
func WriteWarnings(w io.Writer, warnings []record.Warning) error {
	var b strings.Builder
	for _, warning := range distinct(warnings) {
		b.WriteString(wrap("warning: ", warning.Message))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// distinct keeps the first of equal items, in order.
func distinct[T comparable](items []T) []T {
	seen := make(map[T]bool, len(items))
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}

func outcomeTable(s record.Summary) *table {
	t := newTable()
	sent := count(s.Requests)
	if s.Duration > 0 {
		sent += " in " + seconds(s.Duration)
	}
	if s.Warmup > 0 {
		sent += fmt.Sprintf(", after %s of warm-up", count(s.Warmup))
	}
	t.add("requests", sent)
	if s.Requests == 0 {
		return t
	}
	part := func(n int) string {
		return fmt.Sprintf("%s (%s)", count(n), share(float64(n)/float64(s.Requests)))
	}
	t.add("ok", part(s.Outcomes.OK))
	t.add("rejected", part(s.Outcomes.Rejected)+rejectionCodes(s))
	if s.Outcomes.Abandoned > 0 {
		t.add("abandoned", part(s.Outcomes.Abandoned))
	}
	if s.Outcomes.Failed > 0 {
		t.add("failed", part(s.Outcomes.Failed))
	}
	if len(s.Reasons) > 0 {
		t.add("reasons", reasons(s))
	}
	if final := s.Final; final.Requests > 0 && final.Requests < s.Requests {
		t.add("after retries", fmt.Sprintf("%s of %s ok (%s)", count(final.Outcomes.OK),
			countOf(final.Requests, "request"), share(float64(final.Outcomes.OK)/float64(final.Requests))))
	}
	if s.Goodput < float64(s.Outcomes.OK)/float64(s.Requests) {
		t.add("goodput", share(s.Goodput)+" ok within the latency targets")
	}
	if s.CacheReported {
		t.add("cache hits", share(s.HitRate)+" of prompt tokens")
	}
	if rate := s.Throughput; rate.Requests > 0 {
		t.add("throughput", fmt.Sprintf("%s ok requests/s, %s prompt tok/s, %s output tok/s",
			figure(rate.Requests), figure(rate.PromptTokens), figure(rate.OutputTokens)))
	}
	return t
}

func rejectionCodes(s record.Summary) string {
	var parts []string
	for _, code := range slices.Sorted(maps.Keys(s.RejectedByCode)) {
		switch {
		case code == 0:
		case s.RejectedByCode[code] == s.Outcomes.Rejected:
			return fmt.Sprintf(", all with %d", code)
		default:
			parts = append(parts, fmt.Sprintf(", %s with %d", count(s.RejectedByCode[code]), code))
		}
	}
	return strings.Join(parts, "")
}

func reasons(s record.Summary) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(s.Reasons)) {
		parts = append(parts, reason+" "+count(s.Reasons[reason]))
	}
	return strings.Join(parts, ", ")
}

func latencyTable(s record.Summary) *table {
	t := newTable("", "mean", "p50", "p90", "p95", "p99", "max")
	for _, row := range []struct {
		name  string
		stats record.Stats
	}{
		{"TTFT", s.TTFT}, {"inter-token", s.ITL}, {"end to end", s.E2E}, {"time to reject", s.RejectTime},
	} {
		if x := row.stats; x.Max > 0 {
			t.add(row.name, seconds(x.Mean), seconds(x.P50), seconds(x.P90), seconds(x.P95), seconds(x.P99), seconds(x.Max))
		}
	}
	return t
}

func streamTable(s record.Summary) *table {
	t := newTable("stream", "requests", "rejected", "abandoned", "failed", "TTFT p50", "TTFT p99", "goodput", "hit rate")
	for _, x := range s.Streams {
		t.add(x.Stream, count(x.Requests), share(x.RejectedRate), share(x.AbandonedRate), share(x.FailedRate),
			ttftP50.text(x), ttftP99.text(x), share(x.Goodput), hitRate.text(x))
	}
	return t
}
