package plot

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Grid finds a sweep's points by position, which is an index into the values of each axis. A chart varies one or two
// axes, and holds the others at Focus.
type Grid struct {
	*plan.Sweep
	Goals Goals
	// Ranked holds the numbers of the points, the best first, and Focus is the position of that one.
	Ranked []int
	Focus  []int
	varied []int // the axes that have several values, longest first
}

// NewGrid needs a sweep with a point for each position.
func NewGrid(sweep *plan.Sweep, goals Goals) *Grid {
	g := &Grid{Sweep: sweep, Goals: goals, Ranked: rank(sweep.Points)}
	g.Focus = g.Position(g.Ranked[0])
	for i, a := range sweep.Axes {
		if strings.Contains(a.Key, "slo.") {
			g.Goals = Goals{} // they differ from point to point
		}
		if len(a.Values) > 1 {
			g.varied = append(g.varied, i)
		}
	}
	slices.SortStableFunc(g.varied, func(a, b int) int { return len(g.Axes[b].Values) - len(g.Axes[a].Values) })
	return g
}

// rank puts first the points that meet the SLO, by their cost, and then the others by the requests served in time.
func rank(points []plan.Point) []int {
	first := func(a, b bool) int { return cmp.Compare(oneIf(b), oneIf(a)) }
	price := func(p *plan.Point) float64 { return *cmp.Or(p.CostPerHour, new(0.0)) }
	ranked := make([]int, len(points))
	for i := range ranked {
		ranked[i] = i
	}
	slices.SortStableFunc(ranked, func(i, j int) int {
		a, b := &points[i], &points[j]
		byCost := cmp.Or(cmp.Compare(price(a), price(b)), a.GPUs-b.GPUs, cmp.Compare(a.HostGB, b.HostGB))
		byUsers := cmp.Or(cmp.Compare(b.Final.Goodput, a.Final.Goodput), cmp.Compare(b.Goodput, a.Goodput))
		if a.MeetsSLO {
			byUsers = cmp.Or(byCost, byUsers)
		}
		return cmp.Or(first(a.Cheapest, b.Cheapest), first(a.MeetsSLO, b.MeetsSLO),
			first(a.RuledOut == "", b.RuledOut == ""), byUsers, byCost, cmp.Compare(a.TTFT.P99, b.TTFT.P99))
	})
	return ranked
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// Position returns where the nth point lies. The last axis changes fastest.
func (g *Grid) Position(n int) []int {
	position := make([]int, len(g.Axes))
	for i, a := range slices.Backward(g.Axes) {
		position[i] = n % len(a.Values)
		n /= len(a.Values)
	}
	return position
}

// At returns the point at a position.
func (g *Grid) At(position []int) *plan.Point {
	n := 0
	for i, a := range g.Axes {
		n = n*len(a.Values) + position[i]
	}
	return &g.Points[n]
}

// Settings writes a position as KEY=VALUE, leaving out the axes in skip.
func (g *Grid) Settings(position []int, skip ...int) []string {
	var sets []string
	for i, a := range g.Axes {
		if !slices.Contains(skip, i) {
			sets = append(sets, a.Key+"="+a.Values[position[i]])
		}
	}
	return sets
}

// heldNote names the values of the axes that a chart does not vary.
func (g *Grid) heldNote(varied ...int) string {
	if held := g.Settings(g.Focus, varied...); len(held) > 0 {
		return " At " + text.List(held) + "."
	}
	return ""
}

// categories makes a chart's axis of about limit of the values of one of the sweep's, and says which those are.
func (g *Grid) categories(index, limit int) (a chart.Axis, picked []int) {
	a.Name = g.Axes[index].Key
	picked = g.pick(index, limit)
	for _, i := range picked {
		a.Labels = append(a.Labels, g.Axes[index].Values[i])
	}
	return a, picked
}

// pick takes at most limit of an axis's values, evenly and with the first and the last, and adds that of the focus.
func (g *Grid) pick(index, limit int) []int {
	n := len(g.Axes[index].Values)
	taken := min(n, limit)
	picked := []int{g.Focus[index]}
	for i := range taken {
		picked = append(picked, i*(n-1)/max(1, taken-1))
	}
	slices.Sort(picked)
	return slices.Compact(picked)
}
