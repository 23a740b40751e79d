package plot

import (
	"slices"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
)

// thinnedNote explains a cloud that was thinned, whose density then says nothing.
func thinnedNote(n, limit int) string {
	if n <= limit {
		return ""
	}
	return " Where dots crowd, one stands for many."
}

func (t *timeline) ttftByTime() *chart.Chart {
	c := t.lane("TTFT against time", "seconds")
	t.addWaits(c, func(r *record.Request, _ int32) float64 { return t.clock.read(t.placeOf(r)) })
	return c
}

func (t *timeline) ttftByPosition() *chart.Chart {
	c := &chart.Chart{
		Title:   "TTFT against queue position",
		Caption: "The slope is what one more place in the queue costs.",
		X:       chart.Axis{Name: "queue position (requests ahead of it)", Whole: true},
		Y:       ttftAxis,
	}
	if anyQueued := slices.Max(t.queue.position) > 0; anyQueued {
		t.addWaits(c, func(_ *record.Request, position int32) float64 { return float64(position) })
	}
	return c
}

// addWaits plots each attempt's wait against x, with the replay's beside it.
func (t *timeline) addWaits(c *chart.Chart, x func(r *record.Request, position int32) float64) {
	cloud := func(b *backlog, outcome record.Outcome) []chart.Point {
		return collect(b.run, outcome, func(i int, r *record.Request) chart.Point {
			return chart.At(x(r, b.position[i]), waited(r).Seconds())
		})
	}
	dots := t.run.Dots
	served := cloud(t.queue, record.OK)
	c.Marks = t.run.Goals.ttftMarks(t.run.Summary.TTFT.Max)
	if !c.Lane {
		c.Caption += thinnedNote(len(served), dots)
	}

	predicted := chart.Thin(cloud(t.replay, record.OK), dots)
	c.Add(chart.Series{Name: "predicted", Kind: chart.Halos, Colour: chart.Orange, Points: predicted})
	c.Add(chart.Series{Name: t.run.Origin(), Kind: chart.Dots, Colour: chart.Blue, Points: chart.Thin(served, dots)})
	if mostAreHidden := len(served) > 4*dots; mostAreHidden {
		addBulk(c, served)
	}
	gaveUp := chart.Thin(cloud(t.queue, record.Abandoned), dots/2)
	c.Add(chart.Series{Name: "abandoned after this wait", Kind: chart.Dots, Colour: chart.Purple, Points: gaveUp})
}

// addBulk says where most points lie, since thinning makes the tail look as common as they are.
func addBulk(c *chart.Chart, points []chart.Point) {
	const columns = 24
	p50, p99 := chart.ByColumn(points, columns, 50), chart.ByColumn(points, columns, 99)
	c.Add(chart.Series{Name: "p50", Kind: chart.Line, Colour: chart.Black, Points: p50})
	c.Add(chart.Series{Name: "p99", Kind: chart.Line, Colour: chart.Black, Dashed: true, Points: p99})
}
