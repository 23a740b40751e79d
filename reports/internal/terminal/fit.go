package terminal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Fit is a fit's estimates, and each run beside its replay.
func Fit(f *model.Fitted) string {
	var parts []string
	if len(f.Estimates) > 0 {
		parts = append(parts, estimates(f).String())
	}
	if len(f.Runs) > 0 {
		parts = append(parts, fittedRuns(f).String()+"These runs were fitted. To test the model, predict another.\n")
	}
	for _, note := range f.Notes {
		parts = append(parts, paragraph(note))
	}
	return strings.Join(parts, "\n")
}

func estimates(f *model.Fitted) *text.Table {
	t := text.NewTable("key", "estimate", "90% interval")
	for _, e := range f.Estimates {
		interval := ""
		if e.Interval != nil {
			interval = estimate(e.Key, e.Interval[0]) + " to " + estimate(e.Key, e.Interval[1])
		}
		t.Add(e.Key, estimate(e.Key, e.Value), interval)
	}
	return t
}

// estimate writes a key's value in the unit that its name implies.
func estimate(key string, v float64) string {
	const unbounded = 1e9 // what a fit gives for a rate or a size that the runs do not limit
	isTimePerToken := strings.HasPrefix(key, "decode.per_")
	switch {
	case v >= unbounded:
		return "any"
	case strings.HasSuffix(key, "_reserve"):
		return units.Share(v)
	case strings.HasSuffix(key, ".steps"), strings.HasSuffix(key, "_per_s"), strings.HasSuffix(key, "bytes_per_token"):
		return text.Figure(v)
	case strings.HasSuffix(key, "_requests"), strings.HasSuffix(key, "tokens") && !isTimePerToken:
		return units.Count(int(v))
	}
	return text.Seconds(v)
}

// isTotal reports whether only totals are known of r. They say nothing of outcomes, and may have no percentiles.
func isTotal(r model.RunFit) bool {
	return r.Measured.Requests > 0 && r.Measured.Outcomes == record.Outcomes{}
}

func fittedRuns(f *model.Fitted) *text.Table {
	metrics := metric.Set{metric.TTFTMean, metric.TTFTP99, metric.Rejected}
	if !slices.ContainsFunc(f.Runs, func(r model.RunFit) bool { return !isTotal(r) }) {
		metrics = metric.Set{metric.TTFTMean, metric.ITLMean}
	}
	t := text.NewTable(append([]string{"measured / fitted", "requests"}, metrics.Names()...)...)
	for _, r := range f.Runs {
		row := []string{r.Name, units.Count(r.Measured.Requests)}
		for _, m := range metrics {
			cell := m.Text(&r.Measured) + " / " + m.Text(&r.Fitted)
			if isTotal(r) && m != metric.TTFTMean && m != metric.ITLMean {
				cell = ""
			}
			row = append(row, cell)
		}
		t.Add(row...)
	}
	return t
}

// Prediction is what a prediction adds to its summary: the intervals, and what the server did.
func Prediction(p *model.Prediction) string {
	t := text.NewTable("90% interval, "+text.CountOf(p.Interval.Replications, "replication"), "low", "high")
	for _, m := range (metric.Set{metric.TTFTMean, metric.TTFTP99, metric.Rejected, metric.HitRate}) {
		if interval, _ := m.Interval(p); interval[1] > 0 || m == metric.Rejected {
			t.Add(m.Name, m.Format(interval[0]), m.Format(interval[1]))
		}
	}
	return t.String() + "\n" + paragraph(workDone(p.Work))
}

func workDone(work model.Work) string {
	words := fmt.Sprintf("The server prefills %s tokens, and its queue peaks at %s.",
		units.Count(work.PrefillTokens), text.CountOf(work.PeakWaiting, "request"))
	if work.WastedTokens > 0 {
		words += fmt.Sprintf(" It wastes %s of those tokens (%s) on attempts that fail or whose clients have gone.",
			units.Count(work.WastedTokens), units.Share(float64(work.WastedTokens)/float64(work.PrefillTokens)))
	}
	if work.Recovery > 0 {
		words += fmt.Sprintf(" Once clients are turned away or give up, the queue takes up to %s to clear.",
			text.Seconds(work.Recovery))
	}
	return words
}
