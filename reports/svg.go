package reports

import (
	"fmt"
	"html"
	"html/template"
	"math"
	"strings"
)

// The drawing has a fixed height and any width. Text is placed by percentages, and data is drawn on a
// square of this side that stretches while its strokes do not, so nothing shrinks in a narrow window.
const canvas = 2000

// Plot widths in pixels, at which labels must not collide: on a phone, in half a row and in a whole row.
const (
	narrowPlot = 240
	halfPlot   = 380
	widePlot   = 640
)

// SVG draws the chart with no script. Colours and sizes are attributes as well as classes, because
// some CI servers also block style sheets.
func (c *chart) SVG() template.HTML {
	var b strings.Builder
	left := c.marginLeft()
	fmt.Fprintf(&b, `<svg class="still" role="img" aria-label="%s" width="640" height="%d" overflow="visible" `+
		`font-size="12" font-family="system-ui,sans-serif" style="width:calc(100%% - %dpx)"><g transform="translate(%d %d)">`,
		escape(c.Title), marginTop+plotHeight+marginBottom, left+marginRight, left, marginTop)
	c.drawAxes(&b)
	c.drawCells(&b)
	fmt.Fprintf(&b, `<svg height="%d" viewBox="0 0 %d %d" preserveAspectRatio="none" overflow="visible" `+
		`fill="none" stroke-linecap="round" stroke-linejoin="round">`, plotHeight, canvas, canvas)
	stacked := map[float64]float64{}
	for _, s := range c.series {
		c.drawSeries(&b, s, stacked)
	}
	b.WriteString(`</svg>`)
	c.drawMarks(&b)
	b.WriteString(`</g></svg>`)
	return template.HTML(b.String()) //nolint:gosec // All text in it went through escape.
}

func escape(s string) string { return html.EscapeString(Plain(s)) }

func (c *chart) percentX(v float64) string { return fmt.Sprintf("%.2f%%", 100*c.x.position(v)) }
func (c *chart) pixelY(v float64) float64  { return plotHeight * (1 - c.y.position(v)) }

func (c *chart) drawAxes(b *strings.Builder) {
	if c.y.labels == nil {
		for _, tick := range c.y.ticks {
			fmt.Fprintf(b, `<line class="rule" stroke="#e3e6ea" x2="100%%" y1="%.1f" y2="%.1[1]f"/>`, c.pixelY(tick))
		}
	}
	fmt.Fprintf(b, `<g class="labels" fill="#59626d"><text x="%d" y="-16">%s</text>`, -c.marginLeft(), escape(c.y.name))
	fmt.Fprintf(b, `<text x="50%%" y="%d" text-anchor="middle">%s</text>`, plotHeight+38, escape(c.x.name))
	for i, tick := range c.y.ticks {
		if i%stride(len(c.y.ticks), 14, plotHeight) == 0 {
			fmt.Fprintf(b, `<text x="-8" y="%.1f" text-anchor="end">%s</text>`, c.pixelY(tick)+4, escape(c.y.label(tick)))
		}
	}
	room := c.x.widestLabel() + 4
	usual := stride(len(c.x.ticks), room, c.plotWidth())
	narrow := usual * stride((len(c.x.ticks)+usual-1)/usual, room, narrowPlot)
	for i, tick := range c.x.ticks {
		// Categories count from the right, where the maximum and "no limit" are.
		if c.x.labels != nil {
			i = len(c.x.ticks) - 1 - i
		}
		if i%usual == 0 {
			fmt.Fprintf(b, `<text%s x="%s" y="%d" text-anchor="middle">%s</text>`,
				roomyIf(i%narrow != 0), c.percentX(tick), plotHeight+18, escape(c.x.label(tick)))
		}
	}
	b.WriteString(`</g>`)
}

func (c *chart) plotWidth() int {
	if c.Wide {
		return widePlot
	}
	return halfPlot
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

func (c *chart) drawSeries(b *strings.Builder, s series, stacked map[float64]float64) {
	at := func(x, y float64) string {
		return fmt.Sprintf("%.0f %.0f", canvas*c.x.position(x), canvas*(1-c.y.position(y)))
	}
	stroke := func(path string, width int, extra string) {
		fmt.Fprintf(b, `<path class="stroke %s" stroke="%s" stroke-width="%d" vector-effect="non-scaling-stroke"%s d="%s"/>`,
			s.colour.name, s.colour.light, width, extra, path)
	}
	fill := func(path string, opacity float64) {
		fmt.Fprintf(b, `<path class="fill %s" fill="%s" opacity="%g" d="%s"/>`, s.colour.name, s.colour.light, opacity, path)
	}

	var joined, spots, boxes strings.Builder
	pen := "M"
	for i, p := range s.points {
		if math.IsNaN(p.y) {
			pen = "M"
			continue
		}
		if s.kind == whiskers && i%2 == 0 {
			pen = "M"
		}
		joined.WriteString(pen + at(p.x, p.y))
		pen = "L"
		spots.WriteString("M" + at(p.x, p.y) + "h.1") // a round cap makes the dot
		if s.kind == bars && p.y > 0 {
			half, base := 0.42*s.spacing(), stacked[p.x]
			stacked[p.x] += p.y
			fmt.Fprintf(&boxes, "M%sL%sL%sL%sz", at(p.x-half, base), at(p.x-half, base+p.y), at(p.x+half, base+p.y), at(p.x+half, base))
		}
	}
	dash := ""
	if s.dashed {
		dash = ` stroke-dasharray="5 5"`
	}
	switch s.kind {
	case dots, halos:
		stroke(spots.String(), c.dotSize(&s), fmt.Sprintf(` opacity="%g"`, s.dotOpacity()))
	case hairline:
		stroke(joined.String(), 1, "")
	case line:
		stroke(joined.String(), 2, dash)
	case dotted:
		stroke(joined.String(), 2, dash)
		stroke(spots.String(), c.dotSize(&s), "")
	case area:
		fill(joined.String()+"L"+at(s.points[len(s.points)-1].x, 0)+"L"+at(s.points[0].x, 0), 0.18)
		stroke(joined.String(), 1, "")
	case bars:
		fill(boxes.String(), 1)
	case whiskers:
		stroke(joined.String(), 24, ` opacity=".25" stroke-linecap="butt"`)
	}
}

// spacing is the distance between bars.
func (s *series) spacing() float64 {
	if len(s.points) < 2 {
		return 1
	}
	return s.points[1].x - s.points[0].x
}

func (c *chart) drawMarks(b *strings.Builder) {
	for _, m := range c.marks {
		ends := fmt.Sprintf(`x2="100%%" y1="%.1f" y2="%.1[1]f"`, c.pixelY(m.at))
		if m.upright {
			ends = fmt.Sprintf(`x1="%s" x2="%[1]s" y2="%d"`, c.percentX(m.at), plotHeight)
		}
		fmt.Fprintf(b, `<line class="stroke %s" stroke="%s" stroke-width="1.5" stroke-dasharray="4 3" %s/>`, m.colour.name, m.colour.light, ends)
	}
}

func (c *chart) drawCells(b *strings.Builder) {
	if len(c.cells) == 0 {
		return
	}
	height := float64(plotHeight) / float64(len(c.y.labels))
	room := c.cellLabelWidth() * len(c.x.labels)
	outlines := "" // drawn last, so that no neighbour covers them
	for _, square := range c.cells {
		x, y := float64(square.x), float64(square.y)
		box := fmt.Sprintf(`x="%s" y="%.1f" width="%.2f%%" height="%.1f"`,
			c.percentX(x-0.5), c.pixelY(y+0.5), 100/float64(len(c.x.labels)), height)
		fmt.Fprintf(b, `<rect class="cell" %s fill="%s"><title>%s</title></rect>`, box, shades[square.shade], escape(square.hint))
		if square.outlined {
			outlines += fmt.Sprintf(`<rect %s fill="none" stroke="%s" stroke-width="3"/>`, box, cellInk)
		}
		if c.showsCellLabels() {
			fmt.Fprintf(b, `<text%s x="%s" y="%.1f" text-anchor="middle" fill="%s">%s</text>`,
				roomyIf(room > narrowPlot), c.percentX(x), c.pixelY(y)+4, cellInk, escape(square.label))
		}
	}
	b.WriteString(outlines)
}

func (c *chart) cellLabelWidth() int {
	widest := 0
	for _, square := range c.cells {
		widest = max(widest, columns(square.label))
	}
	return widest*charWidth + 2
}

func (c *chart) showsCellLabels() bool {
	return len(c.y.labels) <= plotHeight/14 && c.cellLabelWidth()*len(c.x.labels) <= c.plotWidth()
}

// legendEntry is one item of the legend that both drawings share.
type legendEntry struct {
	Name   string
	Swatch template.HTML
	Series bool // a click hides it
}

// Legend lists the series in order, and then the marks.
func (c *chart) Legend() []legendEntry {
	var entries []legendEntry
	for _, s := range c.series {
		shape := `stroke-width="2" d="M0 6h18"`
		switch {
		case s.kind == dots:
			shape = `stroke-width="8" stroke-linecap="round" d="M9 6h.1"`
		case s.kind == halos:
			shape = `stroke-width="12" stroke-linecap="round" opacity=".45" d="M9 6h.1"`
		case s.kind == bars:
			shape = `stroke-width="10" d="M3 6h12"`
		case s.kind == area || s.kind == whiskers:
			shape = `stroke-width="10" opacity=".4" d="M3 6h12"`
		case s.dashed:
			shape += ` stroke-dasharray="5 2"`
		}
		entries = append(entries, legendEntry{s.name, swatch(s.colour, shape), true})
	}
	for _, m := range c.marks {
		shape := `stroke-width="1.5" stroke-dasharray="4 3" d="M0 6h18"`
		if m.upright {
			shape = `stroke-width="2" stroke-dasharray="3 1.5" d="M12 0v12"`
		}
		entries = append(entries, legendEntry{m.label, swatch(m.colour, shape), false})
	}
	return entries
}

func swatch(ink colour, shape string) template.HTML {
	const layout = `<svg width="18" height="12" aria-hidden="true"><path class="stroke %s" stroke="%s" %s/></svg>`
	return template.HTML(fmt.Sprintf(layout, ink.name, ink.light, shape)) //nolint:gosec // It holds only constants.
}
