package plot

import (
	"time"

	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/reports/internal/chart"
)

// Growth draws the GPUs that more users take, for a reader without the controls.
func Growth(points []fleet.GrowthPoint) *chart.Chart {
	c := &chart.Chart{
		Title: "GPUs against growth", Still: true,
		X: chart.Axis{Name: "growth"}, Y: chart.Axis{Name: "GPUs", Whole: true},
	}
	simulated := chart.Series{Name: "simulated", Kind: chart.Dotted, Colour: chart.Blue}
	scaled := chart.Series{Name: "in proportion, not simulated", Kind: chart.Dots, Colour: chart.Grey}
	for _, p := range points {
		switch at := chart.At(p.Growth, float64(p.GPUs)); {
		case p.Replicas == 0:
		case p.Simulated:
			simulated.Points = append(simulated.Points, at)
		default:
			scaled.Points = append(scaled.Points, at)
		}
	}
	c.Add(simulated)
	c.Add(scaled)
	return c
}

// Scaling draws the demand, and the replicas and the goodput under each way to scale, as lanes.
func Scaling(a *fleet.Autoscaler) []*chart.Chart {
	c := clockUntil(time.Duration(a.Fixed.Predicted.Duration * float64(time.Second)))
	points := func(d *fleet.Day, of func(fleet.Moment) float64) (points []chart.Point) {
		for _, m := range d.Timeline {
			points = append(points, chart.At(m.At/c.length, of(m)))
		}
		return points
	}
	compare := func(ch *chart.Chart, of func(fleet.Moment) float64) *chart.Chart {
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
	demand := c.lane("Demand", "attempts a second")
	rates := points(&a.Fixed, func(m fleet.Moment) float64 { return m.Rate })
	demand.Add(chart.Series{Name: "demand", Kind: chart.Area, Colour: chart.Grey, Points: rates})

	replicas := c.lane("Replicas against demand", "replicas that are paid for")
	peak := highestOf(demand.Series)
	replicas.Add(chart.Series{
		Name: "demand, if its peak took the fixed fleet", Kind: chart.Area, Colour: chart.Grey,
		Points: points(&a.Fixed, func(m fleet.Moment) float64 { return m.Rate / peak * m.Replicas }),
	})
	return []*chart.Chart{
		demand,
		compare(replicas, func(m fleet.Moment) float64 { return m.Replicas }),
		compare(c.lane("Served in time", "% of attempts"), func(m fleet.Moment) float64 { return 100 * m.Goodput }),
	}
}
