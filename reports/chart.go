package reports

import (
	"math"
	"slices"
)

// chart describes one figure. svg.go and echarts.go both draw it, and decide nothing about its content.
type chart struct {
	Title   string
	Caption string // how to read it
	Wide    bool   // it takes a whole row of the page
	x, y    axis
	series  []series
	marks   []chartMark
	cells   []cell // a heat map, in place of series
}

// axis is numeric and starts at zero, unless it has labels or is logarithmic.
type axis struct {
	name   string   // with its unit
	labels []string // categories, at positions 0, 1, 2…
	log    bool
	whole  bool    // it counts things, so ticks are whole numbers
	reach  float64 // it extends at least this far

	// Set by fit.
	min, max float64
	ticks    []float64
}

type seriesKind int

const (
	dots     seriesKind = iota
	halos               // wide, pale dots, which still show when others land on them
	hairline            // a thin line, for one with much detail
	line                // joins its points
	dotted              // a line that also shows each point
	area                // a line filled down to zero
	bars                // stacked on the bars before it, and evenly spaced
	whiskers            // upright strokes, each between two consecutive points
)

type series struct {
	name   string
	kind   seriesKind
	colour colour
	dashed bool
	points []point
}

// point breaks a line where y is NaN.
type point struct{ x, y float64 }

// chartMark is a reference line across the plot, such as a target. Its label goes in the legend,
// where it hides no data.
type chartMark struct {
	label   string
	upright bool // at a value of x, and not of y
	at      float64
	colour  colour
}

// cell is one square of a heat map.
type cell struct {
	x, y        int
	shade       int // an index into shades
	label, hint string
	outlined    bool
}

// colour is a name in the style sheet, which has a dark variant of each, and its value on white for
// servers that strip style sheets.
type colour struct{ name, light string }

var (
	blue   = colour{"blue", "#1f6fc5"}
	orange = colour{"orange", "#e08a00"}
	green  = colour{"green", "#12876a"}
	red    = colour{"red", "#d13b32"}
	purple = colour{"purple", "#8a56c2"}
	grey   = colour{"grey", "#6b7480"}
	black  = colour{"text", "#1c2128"}

	// palette tells runs and settings apart. It leaves red to rejections and targets.
	palette = []colour{blue, orange, green, purple, grey}

	// shades are pale enough for dark text in either theme. The first means "meets the targets", and
	// the rest rise with the value.
	shades = []string{"#a6dcc0", "#fdf3d9", "#fde3b0", "#fccf8f", "#f9b677", "#f49b69", "#ec8062"}
)

// cellInk is for text and outlines on the shades.
const cellInk = "#1c2128"

// The plot's margins and height, in CSS pixels.
const (
	marginTop    = 34
	marginRight  = 22
	marginBottom = 46
	plotHeight   = 200
	charWidth    = 7 // of a digit in an axis label
	maxLabel     = 16
)

// add appends s unless it has nothing to draw.
func (c *chart) add(s series) {
	if slices.ContainsFunc(s.points, func(p point) bool { return !math.IsNaN(p.y) }) {
		c.series = append(c.series, s)
	}
}

func (c *chart) empty() bool { return len(c.series) == 0 && len(c.cells) == 0 }

// fit sets both axes to cover everything that the chart draws.
func (c *chart) fit() {
	xs, ys := newExtent(), newExtent()
	stacked := map[float64]float64{}
	for _, s := range c.series {
		for _, p := range s.points {
			if s.kind == bars {
				stacked[p.x] += p.y
				p.y = stacked[p.x]
			}
			xs.include(p.x)
			ys.include(p.y)
		}
	}
	for _, m := range c.marks {
		if m.upright {
			xs.include(m.at)
		} else {
			ys.include(m.at)
		}
	}
	c.x.fit(xs)
	c.y.fit(ys)
}

// extent is the range of the positive values seen.
type extent struct{ low, high float64 }

func newExtent() extent { return extent{low: math.Inf(1)} }

func (e *extent) include(v float64) {
	if v > 0 && !math.IsInf(v, 0) {
		e.low, e.high = min(e.low, v), max(e.high, v)
	}
}

func (a *axis) fit(e extent) {
	e.include(a.reach)
	if e.high == 0 {
		e = extent{1, 1}
	}
	a.ticks = nil
	switch {
	case a.labels != nil:
		a.min, a.max = -0.5, float64(len(a.labels))-0.5
		for i := range a.labels {
			a.ticks = append(a.ticks, float64(i))
		}
	case a.log:
		first := math.Floor(math.Log10(e.low))
		for power := first; power <= max(first+1, math.Ceil(math.Log10(e.high))); power++ {
			a.ticks = append(a.ticks, math.Pow(10, power))
		}
		a.min, a.max = a.ticks[0], a.ticks[len(a.ticks)-1]
	default:
		step := roundStep(e.high / 7)
		if a.whole {
			step = max(step, 1)
		}
		for i := 0.0; i <= math.Ceil(e.high/step-1e-9); i++ {
			a.ticks = append(a.ticks, significant(i*step, 6))
		}
		a.min, a.max = 0, a.ticks[len(a.ticks)-1]
	}
}

// roundStep returns the smallest of 1, 2, 5, 10, 20… (or a tenth of these, and so on) that is at least v.
func roundStep(v float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(v)))
	for _, multiple := range []float64{1, 2, 5} {
		if multiple*unit >= v*(1-1e-9) {
			return multiple * unit
		}
	}
	return 10 * unit
}

// position is how far along the axis v lies, from 0 to 1.
func (a *axis) position(v float64) float64 {
	if a.log {
		return math.Log(max(v, a.min)/a.min) / math.Log(a.max/a.min)
	}
	return (v - a.min) / (a.max - a.min)
}

// label is the text of a tick. assets/charts.js shortens large numbers in the same way.
func (a *axis) label(tick float64) string {
	switch {
	case a.labels != nil:
		return shorten(a.labels[int(tick)], maxLabel)
	case tick >= 1e6:
		return figure(tick/1e6) + "M"
	case tick >= 1e3 && a.max >= 1e4:
		return figure(tick/1e3) + "K"
	}
	return figure(tick)
}

// widestLabel is in pixels.
func (a *axis) widestLabel() int {
	widest := 0
	for _, tick := range a.ticks {
		widest = max(widest, columns(a.label(tick)))
	}
	return widest * charWidth
}

// marginLeft is the same for all usual labels, so that charts above one another line up.
func (c *chart) marginLeft() int { return max(48, c.y.widestLabel()+12) }

// shorten makes s plain and cuts it to at most limit characters.
func shorten(s string, limit int) string {
	s = Plain(s)
	if runes := []rune(s); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return s
}

// dotSize is a diameter in pixels: large where the chart has a few points, and small in a cloud.
func (c *chart) dotSize(s *series) int {
	most := 0
	for _, other := range c.series {
		if other.kind == dots || other.kind == halos {
			most = max(most, len(other.points))
		}
	}
	size := 3
	switch {
	case s.kind == dotted:
		size = 6
	case most <= 12:
		size = 8
	case most <= 150:
		size = 5
	case most <= 500:
		size = 4
	}
	if s.kind == halos {
		return 2 * size
	}
	return size
}

// dotOpacity lets dots that overlap be told apart.
func (s *series) dotOpacity() float32 {
	if s.kind == halos {
		return 0.45
	}
	return 0.9
}
