package reports

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/model/plan"
)

// Bounds on what the page draws of a large sweep. Its CSV and JSON hold every point.
const (
	maxHeatSide    = 30
	maxCurvePoints = 200
	maxHeatMaps    = 3 // for each metric
)

// sweepGrid finds a sweep's points by position. A chart varies one or two axes and holds the others
// at focus: the cheapest point that meets the SLO, or else the one with the best goodput.
type sweepGrid struct {
	*plan.Sweep
	goals  goals
	focus  []int
	varied []int // the axes that have several values, longest first
}

func newSweepGrid(sweep *plan.Sweep, g goals) *sweepGrid {
	grid := &sweepGrid{Sweep: sweep, goals: g}
	best := 0
	for i := range sweep.Points {
		if p := &sweep.Points[i]; p.Cheapest || !sweep.Points[best].Cheapest && p.Goodput > sweep.Points[best].Goodput {
			best = i
		}
	}
	grid.focus = grid.position(best)
	for i, a := range sweep.Axes {
		if strings.Contains(a.Key, "slo.") {
			grid.goals = goals{} // they differ from point to point
		}
		if len(a.Values) > 1 {
			grid.varied = append(grid.varied, i)
		}
	}
	slices.SortStableFunc(grid.varied, func(a, b int) int { return len(sweep.Axes[b].Values) - len(sweep.Axes[a].Values) })
	return grid
}

// position returns where the nth point lies on each axis.
func (g *sweepGrid) position(n int) []int {
	position := make([]int, len(g.Axes))
	for i, a := range slices.Backward(g.Axes) {
		position[i], n = n%len(a.Values), n/len(a.Values)
	}
	return position
}

func (g *sweepGrid) at(position []int) *plan.Point {
	n := 0
	for i, a := range g.Axes {
		n = n*len(a.Values) + position[i]
	}
	return &g.Points[n]
}

// settings writes a position as KEY=VALUE, leaving out the axes in skip.
func (g *sweepGrid) settings(position []int, skip ...int) []string {
	var sets []string
	for i, a := range g.Axes {
		if !slices.Contains(skip, i) {
			sets = append(sets, a.Key+"="+a.Values[position[i]])
		}
	}
	return sets
}

// heldNote names the values of the axes that a chart does not vary.
func (g *sweepGrid) heldNote(varied ...int) string {
	if held := g.settings(g.focus, varied...); len(held) > 0 {
		return " At " + list(held) + "."
	}
	return ""
}

// categories picks at most limit of an axis's values, and always that of the focus.
func (g *sweepGrid) categories(index, limit int) (axis, []int) {
	a := axis{name: g.Axes[index].Key}
	picked := spread(len(g.Axes[index].Values), limit, g.focus[index])
	for _, i := range picked {
		a.labels = append(a.labels, g.Axes[index].Values[i])
	}
	return a, picked
}

func (g *sweepGrid) charts() []*chart {
	if len(g.varied) == 0 {
		return nil
	}
	metrics := []metric{ttftP99}
	for _, m := range []metric{rejectedRate, abandonedRate, goodput, hitRate} {
		first := m.plotted(g.Points[0].Summary)
		differs := func(p plan.Point) bool { return math.Abs(m.plotted(p.Summary)-first) > 0.05 }
		if slices.ContainsFunc(g.Points, differs) {
			metrics = append(metrics, m)
		}
	}
	var all []*chart
	for _, y := range g.varied[1:min(len(g.varied), 1+maxHeatMaps)] {
		for _, m := range metrics[:min(2, len(metrics))] {
			all = append(all, g.heatMap(m, g.varied[0], y))
		}
	}
	for _, m := range metrics {
		all = append(all, g.curves(m))
	}
	return all
}

// curves plots a metric along the longest axis, with a line for each of some values of the next.
func (g *sweepGrid) curves(m metric) *chart {
	x, position := g.varied[0], slices.Clone(g.focus)
	c := &chart{Title: fmt.Sprintf("%s against %s", capital(m.name), g.Axes[x].Key), y: m.axis()}
	var along []int
	c.x, along = g.categories(x, maxCurvePoints)
	highest := 0.0
	draw := func(name string, ink colour) {
		s := series{name: name, kind: dotted, colour: ink}
		if len(along) > maxHeatSide {
			s.kind = line
		}
		for i, value := range along {
			position[x] = value
			y := m.plotted(g.at(position).Summary)
			s.points = append(s.points, point{float64(i), y})
			if y > highest {
				highest = y
			}
		}
		c.add(s)
	}
	if len(g.varied) == 1 {
		draw(m.name, blue)
	} else {
		family := g.Axes[g.varied[1]]
		limit := len(palette)
		if len(family.Values) > limit {
			limit-- // the focus may add one
			c.Caption = fmt.Sprintf("Lines are drawn for some of the %d values of %s.", len(family.Values), family.Key)
		}
		for i, value := range spread(len(family.Values), limit, g.focus[g.varied[1]]) {
			position[g.varied[1]] = value
			draw(family.Key+"="+family.Values[value], palette[i])
		}
	}
	c.Caption += g.heldNote(g.varied[:min(2, len(g.varied))]...)
	switch m.name {
	case ttftP99.name:
		c.marks = g.goals.ttftMarks(highest)
	case rejectedRate.name:
		c.marks = g.goals.rejectedMarks()
	}
	return c
}

func (g *sweepGrid) heatMap(m metric, x, y int) *chart {
	c := &chart{Title: fmt.Sprintf("%s by %s and %s", capital(m.axis().name), g.Axes[x].Key, g.Axes[y].Key)}
	var across, up []int
	c.x, across = g.categories(x, maxHeatSide)
	c.y, up = g.categories(y, maxHeatSide)
	c.Wide = len(across) > 8

	var values []float64
	var points []*plan.Point
	position := slices.Clone(g.focus)
	low, high := math.Inf(1), 0.0
	for row := range up {
		for column := range across {
			position[x], position[y] = across[column], up[row]
			p := g.at(position)
			v := m.plotted(p.Summary)
			hint := fmt.Sprintf("%s: %s %s", strings.Join(g.settings(position), ", "), m.name, m.text(p.Summary))
			c.cells = append(c.cells, cell{x: column, y: row, label: "-", hint: shorten(hint, 160)})
			values, points = append(values, v), append(points, p)
			if !math.IsNaN(v) {
				low, high = min(low, v), max(high, v)
			}
		}
	}
	for i, v := range values {
		square := &c.cells[i]
		square.shade = len(shades) - 1 // nothing was served
		if !math.IsNaN(v) {
			square.label, square.shade = figure(v), 1+bin(v, low, high, len(shades)-1)
		}
		if g.HasSLO && points[i].MeetsSLO {
			square.shade = 0
			square.hint += ", meets the targets"
		}
		square.outlined = points[i].Cheapest
	}
	c.Caption = fmt.Sprintf("Darker is higher, from %s to %s.", figure(min(low, high)), figure(high))
	if slices.ContainsFunc(c.cells, func(square cell) bool { return square.shade == 0 }) {
		c.Caption += " Green meets every target, and the outlined square is the cheapest that does."
	}
	if len(across) < len(g.Axes[x].Values) || len(up) < len(g.Axes[y].Values) {
		c.Caption += " Some values are skipped."
	}
	c.Caption += g.heldNote(x, y)
	return c
}
