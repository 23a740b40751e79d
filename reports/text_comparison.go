package reports

import (
	"io"

	"github.com/spillway-llm/spillway/model/record"
)

// metric is one figure of a summary, as tables that set summaries side by side show it.
type metric struct {
	name    string
	isShare bool
	// of returns the figure, and false when the summary does not have it.
	of func(record.Summary) (float64, bool)
}

var (
	ttftMean = metric{"TTFT mean", false, func(s record.Summary) (float64, bool) { return s.TTFT.Mean, s.TTFT.Count > 0 }}
	ttftP50  = metric{"TTFT p50", false, func(s record.Summary) (float64, bool) { return s.TTFT.P50, s.TTFT.Count > 0 }}
	ttftP90  = metric{"TTFT p90", false, func(s record.Summary) (float64, bool) { return s.TTFT.P90, s.TTFT.Count > 0 }}
	ttftP99  = metric{"TTFT p99", false, func(s record.Summary) (float64, bool) { return s.TTFT.P99, s.TTFT.Count > 0 }}
	ttftMax  = metric{"TTFT max", false, func(s record.Summary) (float64, bool) { return s.TTFT.Max, s.TTFT.Count > 0 }}
	itlMean  = metric{"inter-token mean", false, func(s record.Summary) (float64, bool) { return s.ITL.Mean, s.ITL.Max > 0 }}
	e2eMean  = metric{"end to end mean", false, func(s record.Summary) (float64, bool) { return s.E2E.Mean, s.E2E.Max > 0 }}

	rejectedRate  = metric{"rejected", true, func(s record.Summary) (float64, bool) { return s.RejectedRate, s.Requests > 0 }}
	abandonedRate = metric{"abandoned", true, func(s record.Summary) (float64, bool) { return s.AbandonedRate, s.Requests > 0 }}
	failedRate    = metric{"failed", true, func(s record.Summary) (float64, bool) { return s.FailedRate, s.Requests > 0 }}
	goodput       = metric{"goodput", true, func(s record.Summary) (float64, bool) { return s.Goodput, s.Requests > 0 }}
	hitRate       = metric{"hit rate", true, func(s record.Summary) (float64, bool) { return s.HitRate, s.CacheReported }}
)

// text writes the metric's value in s, or "-" when s does not have it.
func (m metric) text(s record.Summary) string {
	if v, ok := m.of(s); ok {
		return m.format(v)
	}
	return "-"
}

func (m metric) format(v float64) string {
	if m.isShare {
		return share(v)
	}
	return seconds(v)
}

// change writes how far to is from base: in points for a share, and in percent for a time.
func (m metric) change(base, to record.Summary) string {
	a, hasA := m.of(base)
	b, hasB := m.of(to)
	switch {
	case hasA && hasB && m.isShare:
		return signed((b-a)*100, " points")
	case hasA && hasB && a > 0:
		return signed((b/a-1)*100, "%")
	}
	return "-"
}

// worthShowing picks the metrics that say something in at least one summary. The rejected share
// always does: that it is zero is news.
func worthShowing(metrics []metric, summaries ...record.Summary) []metric {
	var kept []metric
	for _, m := range metrics {
		for _, s := range summaries {
			if v, ok := m.of(s); ok && (v > 0 || m.name == rejectedRate.name) {
				kept = append(kept, m)
				break
			}
		}
	}
	return kept
}

// WriteComparison writes predicted beside measured, with the prediction's error.
func WriteComparison(w io.Writer, measured, predicted record.Summary) error {
	_, err := io.WriteString(w, comparisonTable(measured, predicted).text())
	return err
}

func comparisonTable(measured, predicted record.Summary) *table {
	t := newTable("", "measured", "predicted", "error")
	t.add("requests", count(measured.Requests), count(predicted.Requests), "")
	metrics := []metric{ttftMean, ttftP50, ttftP90, ttftP99, ttftMax, itlMean, e2eMean, rejectedRate, abandonedRate, failedRate, hitRate}
	for _, m := range worthShowing(metrics, measured, predicted) {
		t.add(m.name, m.text(measured), m.text(predicted), m.change(measured, predicted))
	}
	return t
}
