// Package chart describes a chart once, and draws it twice: as SVG that needs no script, and as an option for ECharts.
//
// Read chart.go for the description and axis.go for its scales. svg.go and echarts.go draw it, and decide nothing
// about its content. thin.go reduces large data to what a chart can show.
package chart

import (
	"math"
	"slices"
)

// Chart describes one figure. Call Fit once it is complete, and before it is drawn.
type Chart struct {
	Title   string
	Caption string // how to read it
	Wide    bool   // it takes a whole row of the page
	// Lane makes it low, to lie in a stack of others along one time axis. Its title then names the unit.
	Lane bool
	// Still leaves it as SVG, for readers without scripts. The others have a livelier one.
	Still  bool
	X, Y   Axis
	Series []Series
	Marks  []Mark
	Bands  []Band
	Cells  []Cell // a heat map, in place of series; it must be Still
}

// Band shades a stretch of X in which something was wrong.
type Band struct{ From, To float64 }

// Kind is how a series is drawn.
type Kind int

// The kinds of series.
const (
	Dots     Kind = iota
	Halos         // wide, pale dots, which still show when others land on them
	Hairline      // a thin line, for one with much detail
	Line          // joins its points
	Dotted        // a line that also shows each point
	Area          // a line filled down to zero
	Bars          // stacked on the bars before it, and evenly spaced
	Whiskers      // upright strokes, each between two consecutive points
)

// Series is one entry of the legend, with its points.
type Series struct {
	Name   string
	Kind   Kind
	Colour Colour
	Dashed bool
	Points []Point
}

// Point breaks a line where Y is NaN.
type Point struct{ X, Y float64 }

// At makes a point.
func At(x, y float64) Point { return Point{x, y} }

// Mark is a reference line across the plot, such as a target. Its label goes in the legend, where it hides no data.
type Mark struct {
	Label   string
	Upright bool // at a value of X, and not of Y
	At      float64
	Colour  Colour
	Solid   bool // which tells it from the others without its colour
}

// Cell is one square of a heat map.
type Cell struct {
	X, Y        int
	Shade       int // MetShade, or from LightestShade to DarkestShade
	Label, Hint string
	Outlined    bool
}

// Add appends s unless it has nothing to draw.
func (c *Chart) Add(s Series) {
	if slices.ContainsFunc(s.Points, func(p Point) bool { return !math.IsNaN(p.Y) }) {
		c.Series = append(c.Series, s)
	}
}

// Empty reports whether the chart has nothing to draw.
func (c *Chart) Empty() bool { return len(c.Series) == 0 && len(c.Cells) == 0 }

// Fit sets both axes to cover everything that the chart draws.
func (c *Chart) Fit() {
	xs, ys := newExtent(), newExtent()
	stacked := map[float64]float64{}
	for _, s := range c.Series {
		for _, p := range s.Points {
			if s.Kind == Bars {
				stacked[p.X] += p.Y
				p.Y = stacked[p.X]
			}
			xs.include(p.X)
			ys.include(p.Y)
		}
	}
	for _, m := range c.Marks {
		if m.Upright {
			xs.include(m.At)
		} else {
			ys.include(m.At)
		}
	}
	c.X.fit(xs, mostSteps)
	if c.Lane {
		c.Y.fit(ys, mostLaneSteps)
	} else {
		c.Y.fit(ys, mostSteps)
	}
}

// Flat reports whether the points have one X or one Y, give or take a percent.
func Flat(points []Point) bool {
	const same = 1.01
	xs, ys := newExtent(), newExtent()
	for _, p := range points {
		xs.include(p.X)
		ys.include(p.Y)
	}
	return xs.high < same*xs.low || ys.high < same*ys.low
}
