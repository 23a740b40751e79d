package chart

import "github.com/spillway-llm/spillway/reports/internal/text"

// Colour is a name in the style sheet, which has a dark variant of each, and its value on white for servers that
// strip style sheets.
type Colour struct{ Name, Light string }

// The colours.
var (
	Blue   = Colour{"blue", "#1f6fc5"}
	Orange = Colour{"orange", "#e08a00"}
	Green  = Colour{"green", "#12876a"}
	Red    = Colour{"red", "#d13b32"}
	Purple = Colour{"purple", "#8a56c2"}
	Grey   = Colour{"grey", "#6b7480"}
	Black  = Colour{"text", "#1c2128"}

	// Palette tells runs and settings apart. It leaves red to rejections and targets.
	Palette = []Colour{Blue, Orange, Green, Purple, Grey}
)

// Shades are pale enough for dark text in either theme. Blue against orange, and light against dark, can be told
// apart with any kind of colour vision.
var Shades = [...]string{"#9ccbf0", "#fdf3d9", "#fde3b0", "#fccf8f", "#f9b677", "#f49b69", "#ec8062"}

// A cell's shade means "meets the targets", or else is darker the worse its value.
const (
	MetShade      = 0
	LightestShade = 1
	DarkestShade  = len(Shades) - 1
)

// cellInk is for text and outlines on the shades.
const cellInk = "#1c2128"

// Sizes that both drawings share, in CSS pixels.
const (
	marginRight     = 22
	usualMarginLeft = 48
	usualHeight     = 200 // of the plot
	charWidth       = 7   // of a digit in a label
	lineHeight      = 14  // of a label

	// Plot widths at which labels must not collide: on a phone, in half a row and in a whole row.
	narrowPlot = 240
	halfPlot   = 380
	widePlot   = 640

	thinStroke    = 1
	markStroke    = 1.5
	lineStroke    = 2
	outlineStroke = 3
	whiskerStroke = 24

	areaOpacity = 0.18
	bandOpacity = 0.12
)

// frame is the heights of a chart's parts, from the top.
type frame struct{ top, plot, bottom int }

func (c *Chart) frame() frame {
	if c.Lane {
		return frame{top: 8, plot: 66, bottom: 24}
	}
	return frame{top: 34, plot: usualHeight, bottom: 46}
}

// Height is that of either drawing.
func (c *Chart) Height() int {
	f := c.frame()
	return f.top + f.plot + f.bottom
}

// names are those written along the axes.
func (c *Chart) names() (x, y string) {
	if c.Lane {
		return "", ""
	}
	return c.X.Name, c.Y.Name
}

// marginLeft is the same for all usual labels, so that charts above one another line up.
func (c *Chart) marginLeft() int {
	const padding = 12
	return max(usualMarginLeft, c.Y.widestLabel()+padding)
}

func (c *Chart) plotWidth() int {
	if c.Wide {
		return widePlot
	}
	return halfPlot
}

// cellLabelsWidth is the room that a row of a heat map needs for its labels.
func (c *Chart) cellLabelsWidth() int {
	const padding = 2
	widest := 0
	for _, cell := range c.Cells {
		widest = max(widest, text.Columns(cell.Label))
	}
	return (widest*charWidth + padding) * len(c.X.Labels)
}

func (c *Chart) showsCellLabels() bool {
	return len(c.Y.Labels) <= usualHeight/lineHeight && c.cellLabelsWidth() <= c.plotWidth()
}

// dotSize is a diameter in pixels.
func (c *Chart) dotSize(s *Series) int {
	const onLine = 6
	switch s.Kind {
	case Dotted:
		return onLine
	case Halos:
		return 2 * c.cloudDotSize()
	default:
		return c.cloudDotSize()
	}
}

// cloudDotSize is large where the chart has a few dots, and small where they would run together.
func (c *Chart) cloudDotSize() int {
	most := 0
	for _, s := range c.Series {
		if s.Kind == Dots || s.Kind == Halos {
			most = max(most, len(s.Points))
		}
	}
	const handful, scattering, crowd = 12, 150, 500
	switch {
	case c.Lane && most > handful:
		return 3
	case most <= handful:
		return 8
	case most <= scattering:
		return 5
	case most <= crowd:
		return 4
	}
	return 3
}

// dotOpacity lets dots that overlap be told apart.
func (s *Series) dotOpacity() float32 {
	if s.Kind == Halos {
		return 0.45
	}
	return 0.9
}
