// Package metric names the figures of a summary, and sets them in the tables that the terminal and the page share.
package metric

import (
	"slices"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Metric is one figure of a summary: a time in seconds, or a share. Metrics are compared as pointers.
type Metric struct {
	Name    string
	IsShare bool
	// Of returns the figure, and false when the summary does not have it.
	Of func(*record.Summary) (float64, bool)
}

// The metrics.
var (
	TTFTMean = ofTTFT("TTFT mean", func(s *record.Summary) float64 { return s.TTFT.Mean })
	TTFTP50  = ofTTFT("TTFT p50", func(s *record.Summary) float64 { return s.TTFT.P50 })
	TTFTP90  = ofTTFT("TTFT p90", func(s *record.Summary) float64 { return s.TTFT.P90 })
	TTFTP99  = ofTTFT("TTFT p99", func(s *record.Summary) float64 { return s.TTFT.P99 })
	TTFTMax  = ofTTFT("TTFT max", func(s *record.Summary) float64 { return s.TTFT.Max })
	ITLMean  = meanOf("inter-token mean", func(s *record.Summary) record.Stats { return s.ITL })
	E2EMean  = meanOf("end to end mean", func(s *record.Summary) record.Stats { return s.E2E })

	Rejected     = share("rejected", func(s *record.Summary) float64 { return s.RejectedRate })
	Abandoned    = share("abandoned", func(s *record.Summary) float64 { return s.AbandonedRate })
	Failed       = share("failed", func(s *record.Summary) float64 { return s.FailedRate })
	Goodput      = share("goodput", func(s *record.Summary) float64 { return s.Goodput })
	FinalGoodput = share("final goodput", func(s *record.Summary) float64 { return s.Final.Goodput })

	HitRate = &Metric{"hit rate", true, func(s *record.Summary) (float64, bool) { return s.HitRate, s.CacheReported }}
)

// goodputNote goes with a table that shows FinalGoodput.
const goodputNote = "Goodput counts attempts. Final goodput counts each request once, " +
	"however often it was retried, and its wait runs from its first send."

func ofTTFT(name string, value func(*record.Summary) float64) *Metric {
	return &Metric{name, false, func(s *record.Summary) (float64, bool) { return value(s), s.TTFT.Count > 0 }}
}

// meanOf takes times that are all zero as missing, as they are in a prediction with no decode cost.
func meanOf(name string, stats func(*record.Summary) record.Stats) *Metric {
	return &Metric{name, false, func(s *record.Summary) (float64, bool) { return stats(s).Mean, stats(s).Mean > 0 }}
}

func share(name string, value func(*record.Summary) float64) *Metric {
	return &Metric{name, true, func(s *record.Summary) (float64, bool) { return value(s), s.Requests > 0 }}
}

// HigherIsBetter tells a share of what went well from a time or a loss.
func (m *Metric) HigherIsBetter() bool { return m == Goodput || m == FinalGoodput || m == HitRate }

// Text writes the metric's value in s, or "-" when s does not have it.
func (m *Metric) Text(s *record.Summary) string {
	if v, ok := m.Of(s); ok {
		return m.Format(v)
	}
	return "-"
}

// Format writes a value of the metric.
func (m *Metric) Format(v float64) string {
	if m.IsShare {
		return units.Share(v)
	}
	return text.Seconds(v)
}

// change writes how far to is from base: in points for a share, and in percent for a time.
func (m *Metric) change(base, to *record.Summary) string {
	before, hasBefore := m.Of(base)
	after, hasAfter := m.Of(to)
	switch both := hasBefore && hasAfter; {
	case both && m.IsShare:
		return text.Signed((after-before)*100, " points")
	case both && before > 0:
		return text.Signed((after/before-1)*100, "%")
	}
	return "-"
}

// Interval returns the 90% interval that p gives the metric, if there is a prediction and it has one.
func (m *Metric) Interval(p *model.Prediction) (interval [2]float64, ok bool) {
	if p == nil {
		return interval, false
	}
	interval, ok = map[*Metric][2]float64{
		TTFTMean: p.Interval.TTFTMean, TTFTP50: p.Interval.TTFTP50, TTFTP99: p.Interval.TTFTP99,
		Rejected: p.Interval.RejectedRate, HitRate: p.Interval.HitRate,
	}[m]
	_, predicted := m.Of(&p.Summary)
	return interval, ok && predicted
}

// isNews reports whether the metric tells something of s. Most do unless they are zero.
func (m *Metric) isNews(s *record.Summary) bool {
	v, ok := m.Of(s)
	switch m {
	case Rejected: // that it is zero is news
		return ok
	case FinalGoodput:
		return retried(s) && m.Text(s) != Goodput.Text(s)
	}
	return ok && v > 0
}

func retried(s *record.Summary) bool { return s.Final.Requests > 0 && s.Final.Requests < s.Requests }

// Set is the metrics of a table, in order.
type Set []*Metric

// WorthShowing picks the metrics that say something in at least one summary.
func (set Set) WorthShowing(summaries ...*record.Summary) Set {
	return slices.DeleteFunc(slices.Clone(set), func(m *Metric) bool {
		return !slices.ContainsFunc(summaries, m.isNews)
	})
}

// Goodputs is Goodput, and FinalGoodput too if retries set the two apart in any of the summaries.
func Goodputs(summaries ...*record.Summary) Set {
	return append(Set{Goodput}, Set{FinalGoodput}.WorthShowing(summaries...)...)
}

// Names returns a table's headings.
func (set Set) Names() (names []string) {
	for _, m := range set {
		names = append(names, m.Name)
	}
	return names
}

// Texts returns the cells of the row for s.
func (set Set) Texts(s *record.Summary) (cells []string) {
	for _, m := range set {
		cells = append(cells, m.Text(s))
	}
	return cells
}

// Note explains the metrics that need it, or is empty.
func (set Set) Note() string {
	if slices.Contains(set, FinalGoodput) {
		return goodputNote
	}
	return ""
}
