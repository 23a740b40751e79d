package plot

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/text"
	"github.com/spillway-llm/spillway/reports/internal/trend"
)

const (
	// fewestForTrend runs are more than a before and an after.
	fewestForTrend = 3
	// The least changes that are marked: of a mean time, of a tail, which varies far more, and of a share, in points.
	leastChange      = 0.05
	leastTailChange  = 0.15
	leastShareChange = 0.01
	// mostLabels fit under a chart.
	mostLabels = 12
)

// History returns the most runs that are of one workload and kind and are whole, oldest first.
// It returns none if those are too few to show a trend.
func History(runs []*Run) (history []*Run) {
	type key struct {
		fingerprint string
		kind        record.Kind
	}
	groups := map[key][]*Run{}
	for _, r := range runs {
		if k := (key{r.Fingerprint, r.Kind}); r.Complete && r.Shards <= 1 {
			if groups[k] = append(groups[k], r); len(groups[k]) > len(history) {
				history = groups[k]
			}
		}
	}
	if len(history) < fewestForTrend {
		return nil
	}
	slices.SortStableFunc(history, func(a, b *Run) int { return a.Start.Compare(b.Start) })
	return history
}

// Trend draws a metric over a History, and has a sentence for each place where it changed.
func Trend(history []*Run, m *metric.Metric) (c *chart.Chart, changes []string) {
	c = &chart.Chart{Title: m.Name + " over time", X: chart.Axis{Name: "run, oldest first"}, Y: axisOf(m)}
	onScale, offScale, least := scaleOf(m)
	var points []chart.Point
	var runs []*Run // that have the metric
	var values []float64
	for i, r := range history {
		points = append(points, chart.At(float64(i), plotted(m, &r.Summary)))
		if len(history) <= mostLabels {
			c.X.Labels = append(c.X.Labels, strconv.Itoa(r.Number))
		}
		if v, ok := m.Of(&r.Summary); ok && (v > 0 || m.IsShare) {
			runs, values = append(runs, r), append(values, onScale(v))
		}
	}
	if len(values) < fewestForTrend || !slices.ContainsFunc(points, isAboveZero) {
		return c, nil
	}
	if c.X.Whole = c.X.Labels == nil; !c.X.Whole {
		c.X.Name += ", as numbered in the table"
	}
	c.Add(chart.Series{Name: m.Name, Kind: chart.Dotted, Colour: chart.Blue, Points: points})

	c.Caption = "No change stands out from the variation between runs."
	for _, change := range trend.Changes(values, least) {
		first := runs[change.At]
		c.Caption = "A line marks each change that stands out from the variation between runs."
		c.Marks = append(c.Marks, chart.Mark{
			Label: "changed at " + first.ShortLabel(), Upright: true, Colour: chart.Red,
			At: float64(slices.Index(history, first)) - 0.5,
		})
		changes = append(changes, fmt.Sprintf("%s changed from %s to %s at run %s%s.", text.Capital(m.Name),
			m.Format(offScale(change.Before)), m.Format(offScale(change.After)), first.ShortLabel(), first.dated()))
	}
	return c, changes
}

// scaleOf follows a time as its logarithm, on which noise is alike at any level.
func scaleOf(m *metric.Metric) (on, off func(float64) float64, least float64) {
	same := func(v float64) float64 { return v }
	switch {
	case m.IsShare:
		return same, same, leastShareChange
	case m == metric.TTFTP99:
		return math.Log, math.Exp, leastTailChange
	}
	return math.Log, math.Exp, leastChange
}

// dated is empty for a prediction, and for an import with no clock.
func (r *Run) dated() string {
	if r.Start.Unix() <= 0 {
		return ""
	}
	return r.Start.UTC().Format(" (2 Jan 2006, 15:04 UTC)")
}
