package plot

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Bounds on what the page draws of a large sweep. Its CSV and JSON hold every point.
const (
	mostHeatSide    = 30
	mostHeatMaps    = 3 // for each metric
	mostHeatMetrics = 2
	mostCurvePoints = 200
	mostDotted      = 30 // points on a line that shows each
	mostInHalfRow   = 8  // columns of a heat map
	longestHint     = 160
)

// Charts returns heat maps of the longest axis against each other one, and then curves along it.
func (g *Grid) Charts() (charts []*chart.Chart) {
	if len(g.varied) == 0 {
		return nil
	}
	metrics := g.telling()
	x, others := g.varied[0], g.varied[1:]
	for _, y := range others[:min(len(others), mostHeatMaps)] {
		for _, m := range metrics[:min(len(metrics), mostHeatMetrics)] {
			charts = append(charts, g.heatMap(m, x, y))
		}
	}
	for _, m := range metrics {
		charts = append(charts, g.curves(m))
	}
	for _, c := range charts {
		c.Still = true
	}
	return charts
}

// telling returns the p99, and the shares that change from point to point.
func (g *Grid) telling() metric.Set {
	const leastChange = 0.05 // points; less is lost in rounding
	metrics := metric.Set{metric.TTFTP99}
	for _, m := range (metric.Set{metric.Rejected, metric.Abandoned, metric.Goodput, metric.HitRate}) {
		first := plotted(m, &g.Points[0].Summary)
		differs := func(p plan.Point) bool { return math.Abs(plotted(m, &p.Summary)-first) > leastChange }
		if slices.ContainsFunc(g.Points, differs) {
			metrics = append(metrics, m)
		}
	}
	return metrics
}

// curves plots a metric along the longest axis, with a line for each of some values of the next.
func (g *Grid) curves(m *metric.Metric) *chart.Chart {
	x := g.varied[0]
	c := &chart.Chart{Title: fmt.Sprintf("%s against %s", text.Capital(m.Name), g.Axes[x].Key), Y: axisOf(m)}
	var along []int
	c.X, along = g.categories(x, mostCurvePoints)
	if len(g.varied) == 1 {
		c.Add(g.curve(chart.Series{Name: m.Name, Colour: chart.Blue}, m, g.Focus, along))
		c.Caption = g.heldNote(x)
	} else {
		g.addFamily(c, m, along)
	}
	switch m {
	case metric.TTFTP99:
		c.Marks = g.Goals.ttftMarks(highestOf(c.Series))
	case metric.Rejected:
		c.Marks = g.Goals.rejectedMarks()
	}
	return c
}

// addFamily adds a curve for as many values of the second longest axis as there are colours.
func (g *Grid) addFamily(c *chart.Chart, m *metric.Metric, along []int) {
	index := g.varied[1]
	family, limit := g.Axes[index], len(chart.Palette)
	if len(family.Values) > limit {
		limit-- // the focus may add one
		c.Caption = fmt.Sprintf("Lines are drawn for some of the %d values of %s.", len(family.Values), family.Key)
	}
	through := slices.Clone(g.Focus)
	for i, value := range g.pick(index, limit) {
		through[index] = value
		s := chart.Series{Name: family.Key + "=" + family.Values[value], Colour: chart.Palette[i]}
		c.Add(g.curve(s, m, through, along))
	}
	c.Caption += g.heldNote(g.varied[0], index)
}

// curve fills s with the metric at those values of the longest axis, on the line through a position.
func (g *Grid) curve(s chart.Series, m *metric.Metric, through, along []int) chart.Series {
	s.Kind = chart.Dotted
	if len(along) > mostDotted {
		s.Kind = chart.Line
	}
	position := slices.Clone(through)
	for i, value := range along {
		position[g.varied[0]] = value
		s.Points = append(s.Points, chart.At(float64(i), plotted(m, &g.At(position).Summary)))
	}
	return s
}

func highestOf(series []chart.Series) (highest float64) {
	for _, s := range series {
		for _, p := range s.Points {
			if p.Y > highest { // max would keep a NaN
				highest = p.Y
			}
		}
	}
	return highest
}

// heatMap shows a metric by two axes, cut through the focus.
func (g *Grid) heatMap(m *metric.Metric, x, y int) *chart.Chart {
	c := &chart.Chart{Title: fmt.Sprintf("%s by %s and %s", text.Capital(axisOf(m).Name), g.Axes[x].Key, g.Axes[y].Key)}
	var across, up []int
	c.X, across = g.categories(x, mostHeatSide)
	c.Y, up = g.categories(y, mostHeatSide)
	c.Wide = len(across) > mostInHalfRow

	var positions [][]int // row by row
	for _, row := range up {
		for _, column := range across {
			position := slices.Clone(g.Focus)
			position[x], position[y] = column, row
			positions = append(positions, position)
		}
	}
	low, high := g.rangeOf(m, positions)
	for i, position := range positions {
		cell := g.cell(m, position, low, high)
		cell.X, cell.Y = i%len(across), i/len(across)
		c.Cells = append(c.Cells, cell)
	}

	if m.HigherIsBetter() {
		low, high = high, low
	}
	c.Caption = fmt.Sprintf("Darker orange is worse, from %s to %s.", text.Figure(low), text.Figure(high))
	if slices.ContainsFunc(c.Cells, func(cell chart.Cell) bool { return cell.Shade == chart.MetShade }) {
		c.Caption += " Blue meets every target, and the outlined square is the cheapest that does."
	}
	if len(across) < len(g.Axes[x].Values) || len(up) < len(g.Axes[y].Values) {
		c.Caption += " Some values are skipped."
	}
	c.Caption += g.heldNote(x, y)
	return c
}

// rangeOf is 0 to 0 if no position has the metric.
func (g *Grid) rangeOf(m *metric.Metric, positions [][]int) (low, high float64) {
	low = math.Inf(1)
	for _, position := range positions {
		if v := plotted(m, &g.At(position).Summary); !math.IsNaN(v) {
			low, high = min(low, v), max(high, v)
		}
	}
	return min(low, high), high
}

// cell shades the point at a position by how bad its metric is. One that served nothing is darkest.
func (g *Grid) cell(m *metric.Metric, position []int, low, high float64) chart.Cell {
	p := g.At(position)
	hint := fmt.Sprintf("%s: %s %s", strings.Join(g.Settings(position), ", "), m.Name, m.Text(&p.Summary))
	cell := chart.Cell{Label: "-", Shade: chart.DarkestShade, Outlined: p.Cheapest}
	cell.Hint = text.Shorten(hint, longestHint)
	if v := plotted(m, &p.Summary); !math.IsNaN(v) {
		const shades = chart.DarkestShade - chart.LightestShade + 1
		cell.Label = text.Figure(v)
		if m.HigherIsBetter() {
			v, low, high = -v, -high, -low
		}
		cell.Shade = chart.LightestShade + chart.Bin(v, low, high, shades)
	}
	if g.HasSLO && p.MeetsSLO {
		cell.Shade = chart.MetShade
		cell.Hint += ", meets the targets"
	}
	return cell
}
