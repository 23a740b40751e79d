package plot

import (
	"time"

	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/reports/internal/chart"
)

// Scaling draws the demand, and the replicas and the goodput under each way to scale.
func Scaling(a *fleet.Autoscaler) []*chart.Chart {
	c := clockUntil(time.Duration(a.Fixed.Predicted.Duration * float64(time.Second)))
	points := func(d *fleet.Day, of func(fleet.Moment) float64) (points []chart.Point) {
		for _, m := range d.Timeline {
			points = append(points, chart.At(m.At/c.length, of(m)))
		}
		return points
	}
	compared := func(title string, y chart.Axis, of func(fleet.Moment) float64) *chart.Chart {
		ch := &chart.Chart{Title: title, X: c.axis("time"), Y: y, Wide: true}
		ch.Add(chart.Series{
			Name: "queue of 5", Kind: chart.Hairline, Colour: chart.Orange, Points: points(&a.Usual, of),
		})
		ch.Add(chart.Series{
			Name: "fixed fleet", Kind: chart.Line, Colour: chart.Purple, Dashed: true, Points: points(&a.Fixed, of),
		})
		if a.MinReplicas < a.MaxReplicas {
			ch.Add(chart.Series{Name: "this rule", Kind: chart.Line, Colour: chart.Blue, Points: points(&a.Day, of)})
		}
		return ch
	}
	demand := &chart.Chart{Title: "Demand", X: c.axis("time"), Y: chart.Axis{Name: "attempts a second"}, Wide: true}
	demand.Add(chart.Series{
		Name: "demand", Kind: chart.Area, Colour: chart.Blue,
		Points: points(&a.Fixed, func(m fleet.Moment) float64 { return m.Rate }),
	})
	return []*chart.Chart{
		demand,
		compared("Replicas that are paid for", chart.Axis{Name: "replicas"},
			func(m fleet.Moment) float64 { return m.Replicas }),
		compared("Attempts served in time", chart.Axis{Name: "% of attempts"}, func(m fleet.Moment) float64 {
			return 100 * m.Goodput
		}),
	}
}
