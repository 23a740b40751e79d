package chart

import (
	"fmt"
	"html"
	"html/template"
	"math"
	"strings"

	"github.com/spillway-llm/spillway/reports/internal/text"
)

// The drawing has a fixed height and any width. Text is placed by percentages, and data is drawn on a square of this
// side that stretches while its strokes do not, so nothing shrinks in a narrow window.
const canvas = 2000

// Where the baselines of labels lie, in pixels.
const (
	xTickY   = 18 // below the plot, as is the next
	xNameY   = 38
	centring = 4 // below the point that a label is to be level with
)

// SVG draws the chart with no script. Colours and sizes are attributes as well as classes, because some CI servers
// also block style sheets.
func (c *Chart) SVG() template.HTML {
	d := &drawing{chart: c, frame: c.frame(), stacked: map[float64]float64{}}
	left := c.marginLeft()
	d.printf(`<svg class="still" role="img" aria-label="%s" width="640" height="%d" overflow="visible" `+
		`font-size="12" font-family="system-ui,sans-serif" style="width:calc(100%% - %dpx)">`,
		escape(c.Title), c.Height(), left+marginRight)
	d.printf(`<g transform="translate(%d %d)">`, left, d.top)
	d.bands()
	d.axes()
	d.cells()
	d.printf(`<svg height="%d" viewBox="0 0 %d %d" preserveAspectRatio="none" overflow="visible" `+
		`fill="none" stroke-linecap="round" stroke-linejoin="round">`, d.plot, canvas, canvas)
	for i := range c.Series {
		d.series(&c.Series[i])
	}
	d.printf(`</svg>`)
	d.marks()
	d.printf(`</g></svg>`)
	return template.HTML(d.out.String()) //nolint:gosec // All text in it went through escape.
}

// drawing is an SVG in the making.
type drawing struct {
	frame
	chart   *Chart
	out     strings.Builder
	stacked map[float64]float64 // the height of the bars so far, by X
}

func (d *drawing) printf(format string, args ...any) { fmt.Fprintf(&d.out, format, args...) }

func escape(s string) string { return html.EscapeString(text.Plain(s)) }

func (d *drawing) percentX(v float64) string { return fmt.Sprintf("%.2f%%", 100*d.chart.X.position(v)) }

func (d *drawing) pixelY(v float64) float64 { return float64(d.plot) * (1 - d.chart.Y.position(v)) }

// onCanvas writes a point for a path.
func (d *drawing) onCanvas(x, y float64) string {
	return fmt.Sprintf("%.0f %.0f", canvas*d.chart.X.position(x), canvas*(1-d.chart.Y.position(y)))
}

func (d *drawing) axes() {
	y := &d.chart.Y
	if y.Labels == nil {
		for _, tick := range y.ticks {
			d.printf(`<line class="rule" stroke="#e3e6ea" x2="100%%" y1="%.1f" y2="%.1[1]f"/>`, d.pixelY(tick))
		}
	}
	d.printf(`<g class="labels" fill="#59626d">`)
	xName, yName := d.chart.names()
	d.printf(`<text x="%d" y="-16">%s</text>`, -d.chart.marginLeft(), escape(yName))
	d.printf(`<text x="50%%" y="%d" text-anchor="middle">%s</text>`, d.plot+xNameY, escape(xName))
	for i := 0; i < len(y.ticks); i += stride(len(y.ticks), lineHeight, d.plot) {
		tick := y.ticks[i]
		d.printf(`<text x="-8" y="%.1f" text-anchor="end">%s</text>`, d.pixelY(tick)+centring, escape(y.label(tick)))
	}
	d.xLabels()
	d.printf(`</g>`)
}

// xLabels writes as many as fit the usual width, and marks those that must go on a phone.
func (d *drawing) xLabels() {
	const gap = 4
	x := &d.chart.X
	room := x.widestLabel() + gap
	usual := stride(len(x.ticks), room, d.chart.plotWidth())
	shown := (len(x.ticks) + usual - 1) / usual
	narrow := usual * stride(shown, room, narrowPlot)
	for i, tick := range x.ticks {
		// Categories count from the right, where the maximum and "no limit" are.
		if x.Labels != nil {
			i = len(x.ticks) - 1 - i
		}
		if i%usual == 0 {
			d.printf(`<text%s x="%s" y="%d" text-anchor="middle">%s</text>`,
				roomyIf(i%narrow != 0), d.percentX(tick), d.plot+xTickY, escape(x.label(tick)))
		}
	}
}

// stride says how many of n labels to step over so that each has room within length.
func stride(n, room, length int) int { return max(1, (n*room+length-1)/length) }

// roomyIf marks text that the style sheet hides in a narrow window.
func roomyIf(crowded bool) string {
	if crowded {
		return ` class="roomy"`
	}
	return ""
}

func (d *drawing) series(s *Series) {
	dash := ""
	if s.Dashed {
		dash = ` stroke-dasharray="5 5"`
	}
	switch s.Kind {
	case Dots, Halos:
		d.stroke(s, d.dotsPath(s), d.chart.dotSize(s), fmt.Sprintf(` opacity="%g"`, s.dotOpacity()))
	case Hairline:
		d.stroke(s, d.linePath(s), thinStroke, "")
	case Line:
		d.stroke(s, d.linePath(s), lineStroke, dash)
	case Dotted:
		d.stroke(s, d.linePath(s), lineStroke, dash)
		d.stroke(s, d.dotsPath(s), d.chart.dotSize(s), "")
	case Area:
		first, last := s.Points[0], s.Points[len(s.Points)-1]
		d.fill(s, d.linePath(s)+"L"+d.onCanvas(last.X, 0)+"L"+d.onCanvas(first.X, 0), areaOpacity)
		d.stroke(s, d.linePath(s), thinStroke, "")
	case Bars:
		d.fill(s, d.stackBars(s), 1)
	case Whiskers:
		d.stroke(s, d.linePath(s), whiskerStroke, ` opacity=".25" stroke-linecap="butt"`)
	}
}

func (d *drawing) stroke(s *Series, path string, width int, extra string) {
	d.printf(`<path class="stroke %s" stroke="%s" stroke-width="%d" vector-effect="non-scaling-stroke"%s d="%s"/>`,
		s.Colour.Name, s.Colour.Light, width, extra, path)
}

func (d *drawing) fill(s *Series, path string, opacity float64) {
	d.printf(`<path class="fill %s" fill="%s" opacity="%g" d="%s"/>`, s.Colour.Name, s.Colour.Light, opacity, path)
}

// linePath joins the points. It lifts the pen at a gap, and between whiskers.
func (d *drawing) linePath(s *Series) string {
	var path strings.Builder
	lifted := true
	for i, p := range s.Points {
		switch startsWhisker := s.Kind == Whiskers && i%2 == 0; {
		case math.IsNaN(p.Y):
		case lifted || startsWhisker:
			path.WriteString("M" + d.onCanvas(p.X, p.Y))
		default:
			path.WriteString("L" + d.onCanvas(p.X, p.Y))
		}
		lifted = math.IsNaN(p.Y)
	}
	return path.String()
}

// dotsPath has a tiny stroke at each point, whose round cap makes the dot.
func (d *drawing) dotsPath(s *Series) string {
	var path strings.Builder
	for _, p := range s.Points {
		if !math.IsNaN(p.Y) {
			path.WriteString("M" + d.onCanvas(p.X, p.Y) + "h.1")
		}
	}
	return path.String()
}

// stackBars puts the series' bars on those drawn so far, and returns their outline.
func (d *drawing) stackBars(s *Series) string {
	const halfWidth = 0.42 // of the distance between bars, which leaves the same gap as ECharts is told to
	half := halfWidth
	if len(s.Points) > 1 {
		half *= s.Points[1].X - s.Points[0].X
	}
	var path strings.Builder
	for _, p := range s.Points {
		if p.Y > 0 {
			left, right := p.X-half, p.X+half
			base, top := d.stacked[p.X], d.stacked[p.X]+p.Y
			d.stacked[p.X] = top
			fmt.Fprintf(&path, "M%sL%sL%sL%sz",
				d.onCanvas(left, base), d.onCanvas(left, top), d.onCanvas(right, top), d.onCanvas(right, base))
		}
	}
	return path.String()
}

func (d *drawing) marks() {
	for _, m := range d.chart.Marks {
		ends := fmt.Sprintf(`x2="100%%" y1="%.1f" y2="%.1[1]f"`, d.pixelY(m.At))
		if m.Upright {
			ends = fmt.Sprintf(`x1="%s" x2="%[1]s" y2="%d"`, d.percentX(m.At), d.plot)
		}
		d.printf(`<line class="stroke %s" stroke="%s" stroke-width="%g" stroke-dasharray="%s" %s/>`,
			m.Colour.Name, m.Colour.Light, markStroke, m.dashes(), ends)
	}
}

func (m Mark) dashes() string {
	if m.Solid {
		return "none"
	}
	return "4 3"
}

func (d *drawing) bands() {
	for _, b := range d.chart.Bands {
		width := 100 * (d.chart.X.position(b.To) - d.chart.X.position(b.From))
		d.printf(`<rect class="fill %s" fill="%s" opacity="%g" x="%s" width="%.2f%%" height="%d"/>`,
			Red.Name, Red.Light, bandOpacity, d.percentX(b.From), width, d.plot)
	}
}

func (d *drawing) cells() {
	c := d.chart
	labelled, crowded := c.showsCellLabels(), c.cellLabelsWidth() > narrowPlot
	for _, cell := range c.Cells {
		d.printf(`<rect class="cell" %s fill="%s"><title>%s</title></rect>`,
			d.cellBox(cell), Shades[cell.Shade], escape(cell.Hint))
		if labelled {
			x, y := d.percentX(float64(cell.X)), d.pixelY(float64(cell.Y))+centring
			d.printf(`<text%s x="%s" y="%.1f" text-anchor="middle" fill="%s">%s</text>`,
				roomyIf(crowded), x, y, cellInk, escape(cell.Label))
		}
	}
	// Outlines come last, so that no neighbour covers them.
	for _, cell := range c.Cells {
		if cell.Outlined {
			d.printf(`<rect %s fill="none" stroke="%s" stroke-width="%d"/>`, d.cellBox(cell), cellInk, outlineStroke)
		}
	}
}

func (d *drawing) cellBox(cell Cell) string {
	width := 100 / float64(len(d.chart.X.Labels))
	height := float64(d.plot) / float64(len(d.chart.Y.Labels))
	return fmt.Sprintf(`x="%s" y="%.1f" width="%.2f%%" height="%.1f"`,
		d.percentX(float64(cell.X)-0.5), d.pixelY(float64(cell.Y)+0.5), width, height)
}
