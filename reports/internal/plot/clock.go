package plot

import (
	"fmt"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
)

// clock turns a run's times into the unit that suits its length. A run's charts share one.
type clock struct {
	unit   string
	length float64 // of that unit, in seconds
	end    float64 // in units
}

// newClock takes the largest unit of which the runs span enough for several ticks.
func newClock(runs ...*record.Run) clock {
	var end time.Duration
	for _, run := range runs {
		for _, r := range run.All() {
			end = max(end, ended(r))
		}
	}
	return clockUntil(end)
}

func clockUntil(end time.Duration) clock {
	c := clock{unit: "s", length: 1}
	switch {
	case end > 4*time.Hour:
		c = clock{unit: "h", length: time.Hour.Seconds()}
	case end > 10*time.Minute:
		c = clock{unit: "min", length: time.Minute.Seconds()}
	}
	c.end = c.read(end)
	return c
}

func (c clock) read(at time.Duration) float64 { return at.Seconds() / c.length }

func (c clock) axis(name string) chart.Axis {
	return chart.Axis{Name: fmt.Sprintf("%s (%s)", name, c.unit), Reach: c.end}
}

// lane is a low chart along the clock.
func (c clock) lane(title, unit string) *chart.Chart {
	return &chart.Chart{Title: title, Lane: true, X: c.axis("time"), Y: chart.Axis{Name: unit}}
}

// scale returns the points with each X, which is in seconds, in the clock's unit.
func (c clock) scale(points []chart.Point) []chart.Point {
	scaled := make([]chart.Point, len(points))
	for i, p := range points {
		scaled[i] = chart.At(p.X/c.length, p.Y)
	}
	return scaled
}
