// Package plot makes the charts of a report.
//
// run.go prepares one run. backlog.go works out its queue, bins.go its stretches of time, split.go where its TTFT
// went, and strain.go what went wrong. timeline.go draws that, with gauges.go and waits.go.
// compare.go sets runs and predictions side by side, trend.go follows them over time, and prefill.go shows the
// server's speed. plan.go, sweep.go, scaling.go and observed.go draw the results of other commands, and goals.go marks
// the targets on all of them. A chart may come out empty, and is then to be left out.
package plot

import (
	"math"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/metric"
)

// axisOf shows shares in percent and times in seconds.
func axisOf(m *metric.Metric) chart.Axis {
	if m.IsShare {
		return chart.Axis{Name: m.Name + " (%)"}
	}
	return chart.Axis{Name: m.Name + " (s)"}
}

// scaled converts a value of the metric to the unit of its axis.
func scaled(m *metric.Metric, v float64) float64 {
	if m.IsShare {
		return 100 * v
	}
	return v
}

// plotted is the metric's value in s for a chart: NaN when s does not have it.
func plotted(m *metric.Metric, s *record.Summary) float64 {
	if v, ok := m.Of(s); ok {
		return scaled(m, v)
	}
	return math.NaN()
}

func isAboveZero(p chart.Point) bool { return p.Y > 0 }

var (
	ttftAxis    = chart.Axis{Name: "TTFT (s)"}
	logTTFTAxis = chart.Axis{Name: "TTFT (s, logarithmic)", Log: true}
)
