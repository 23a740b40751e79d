package reports

import (
	"math"
	"slices"
	"strconv"

	"github.com/spillway-llm/spillway/model/record"
)

// percentiles are spaced by hand so that the tail has half of the axis.
var percentiles = []float64{10, 25, 50, 75, 90, 95, 99, 99.9, 99.99, 99.999}

// sortedTTFTs returns the TTFTs that a summary covers, in seconds.
func sortedTTFTs(requests []record.Request) []float64 {
	var ttfts []float64
	for _, p := range collect(requests, record.OK, func(_ int, r *record.Request) point { return point{y: r.TTFT.Seconds()} }) {
		ttfts = append(ttfts, p.y)
	}
	slices.Sort(ttfts)
	return ttfts
}

// distribution is a chart of TTFT by percentile, as far into the tail as its largest sample reaches.
type distribution struct {
	*chart
	shown []float64
}

func newDistribution(title string, largest int) distribution {
	d := distribution{chart: &chart{
		Title: title, Caption: "At p99, 99 of 100 served requests had their first token within this time.",
		x: axis{name: "percentile of served requests"}, y: axis{name: "TTFT (s)"},
	}}
	for _, p := range percentiles {
		if p <= 99 || nearestRank(p, largest) < largest {
			d.shown = append(d.shown, p)
			d.x.labels = append(d.x.labels, "p"+strconv.FormatFloat(p, 'f', -1, 64))
		}
	}
	d.x.labels = append(d.x.labels, "max")
	return d
}

// nearestRank counts from 1, and agrees with the quantiles of a summary.
func nearestRank(percentile float64, n int) int {
	return max(1, int(math.Ceil(percentile*float64(n)/100-1e-9)))
}

func (d distribution) plot(s series, sorted []float64) {
	if len(sorted) == 0 {
		return
	}
	s.kind = dotted
	for i, p := range append(slices.Clone(d.shown), 100) {
		s.points = append(s.points, point{float64(i), sorted[nearestRank(p, len(sorted))-1]})
	}
	d.add(s)
}

func (v *runView) distributionChart() *chart {
	d := newDistribution("TTFT distribution", len(v.ttfts))
	d.marks = v.goals.ttftMarks(v.summary.TTFT.Max)
	d.plot(series{name: v.kind(), colour: blue}, v.ttfts)
	if v.replay != nil {
		d.plot(series{name: "predicted", colour: orange, dashed: true}, sortedTTFTs(v.replay.Requests))
	}
	if interval, ok := v.interval(ttftP99); ok {
		at := float64(slices.Index(d.shown, 99))
		d.add(series{name: "90% interval of the predicted p99", kind: whiskers, colour: orange, points: []point{{at, interval[0]}, {at, interval[1]}}})
	}
	return d.chart
}

// overlayChart sets the distributions of several runs on one pair of axes.
func overlayChart(views []*runView) *chart {
	views = views[:min(len(views), 2*len(palette))]
	largest, slowest, fastest := 0, 0.0, math.Inf(1)
	for _, v := range views {
		largest = max(largest, len(v.ttfts))
		if len(v.ttfts) > 0 {
			slowest, fastest = max(slowest, v.summary.TTFT.Max), min(fastest, v.summary.TTFT.Max)
		}
	}
	d := newDistribution("TTFT of each run", largest)
	if slowest > 30*fastest {
		d.y = axis{name: "TTFT (s, logarithmic)", log: true}
	}
	if sameGoals(views) {
		d.marks = views[0].goals.ttftMarks(slowest)
	}
	for i, v := range views {
		d.plot(series{name: v.shortLabel(), colour: palette[i%len(palette)], dashed: i >= len(palette)}, v.ttfts)
	}
	return d.chart
}

func sameGoals(views []*runView) bool {
	return !slices.ContainsFunc(views, func(v *runView) bool { return v.goals != views[0].goals })
}

// accuracyChart shows one metric of each replayed run, measured against predicted.
func accuracyChart(views []*runView, m metric) *chart {
	c := &chart{
		Title:   "Measured against predicted: " + m.name,
		Caption: "A measurement outside its band is one that the model does not explain.",
		x:       axis{name: "run, as numbered in the table"}, y: m.axis(),
	}
	measured := series{name: "measured", kind: dots, colour: blue}
	predicted := series{name: "predicted", kind: halos, colour: orange}
	band := series{name: "90% interval", kind: whiskers, colour: orange}
	for _, v := range views {
		if v.Prediction == nil {
			continue
		}
		at := float64(len(c.x.labels))
		c.x.labels = append(c.x.labels, strconv.Itoa(v.number))
		measured.points = append(measured.points, point{at, m.plotted(v.summary)})
		predicted.points = append(predicted.points, point{at, m.plotted(v.Prediction.Summary)})
		if interval, ok := v.interval(m); ok {
			band.points = append(band.points, point{at, m.scaled(interval[0])}, point{at, m.scaled(interval[1])})
		}
	}
	if len(c.x.labels) > 1 && slices.ContainsFunc(slices.Concat(measured.points, predicted.points), func(p point) bool { return p.y > 0 }) {
		c.add(band)
		c.add(predicted)
		c.add(measured)
	}
	return c
}

func (m metric) axis() axis {
	if m.isShare {
		return axis{name: m.name + " (%)"}
	}
	return axis{name: m.name + " (s)"}
}

// scaled converts a value of the metric to the unit of its axis.
func (m metric) scaled(v float64) float64 {
	if m.isShare {
		return 100 * v
	}
	return v
}

// plotted is the metric's value in s for a chart: NaN when s does not have it.
func (m metric) plotted(s record.Summary) float64 {
	if v, ok := m.of(s); ok {
		return m.scaled(v)
	}
	return math.NaN()
}
