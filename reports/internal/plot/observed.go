package plot

import (
	"math"
	"time"

	"github.com/spillway-llm/spillway/model/observe"
	"github.com/spillway-llm/spillway/reports/internal/chart"
)

// Observed draws the rate over an observation's whole range, and in lanes its replay beside production.
func Observed(o *observe.Observation) (whole *chart.Chart, lanes []*chart.Chart) {
	rate := func(m observe.Moment) float64 { return m.Rate }
	ttft := func(m observe.Moment) float64 {
		if m.TTFT == 0 {
			return math.NaN()
		}
		return m.TTFT
	}
	rateAxis := chart.Axis{Name: "attempts a second"}
	clockOf := func(s observe.Stretch) clock { return clockUntil(time.Duration(s.Duration * float64(time.Second))) }

	c := clockOf(o.Range)
	begins, ends := o.Busiest.Offset/c.length, (o.Busiest.Offset+o.Busiest.Duration)/c.length
	whole = &chart.Chart{
		Title: "Load over the whole range", Caption: "From " + o.Range.Name + ".", Wide: true,
		X: c.axis("time"), Y: rateAxis,
		Marks: []chart.Mark{
			{Label: "the busiest stretch begins", Upright: true, At: begins, Colour: chart.Orange},
			{Label: "and ends", Upright: true, At: ends, Colour: chart.Purple},
		},
	}
	load := c.momentsOf(o.Timeline, rate)
	whole.Add(chart.Series{Name: "measured", Kind: chart.Area, Colour: chart.Blue, Points: load})

	c = clockOf(o.Check.Stretch)
	beside := func(title, unit string, of func(observe.Moment) float64) *chart.Chart {
		ch := c.lane(title, unit)
		measured, replay := c.momentsOf(o.Check.MeasuredTimeline, of), c.momentsOf(o.Check.ReplayTimeline, of)
		ch.Add(chart.Series{Name: "measured", Kind: chart.Line, Colour: chart.Blue, Points: measured})
		ch.Add(chart.Series{Name: "replay", Kind: chart.Line, Colour: chart.Orange, Dashed: true, Points: replay})
		return ch
	}
	return whole, []*chart.Chart{
		beside("Load, measured and replayed", rateAxis.Name, rate),
		beside("Mean TTFT, measured and replayed", "seconds", ttft),
	}
}

func (c clock) momentsOf(moments []observe.Moment, of func(observe.Moment) float64) (points []chart.Point) {
	for _, m := range moments {
		points = append(points, chart.At(m.At/c.length, of(m)))
	}
	return points
}
