package chart

import (
	"fmt"
	"html/template"
)

// LegendEntry is one item of the legend that both drawings share.
type LegendEntry struct {
	Name   string
	Swatch template.HTML
	Series bool // a click hides it
}

// Legend lists the series in order, and then the marks.
func (c *Chart) Legend() []LegendEntry {
	var entries []LegendEntry
	for _, s := range c.Series {
		entries = append(entries, LegendEntry{Name: s.Name, Swatch: swatch(s.Colour, s.shape()), Series: true})
	}
	for _, m := range c.Marks {
		entries = append(entries, LegendEntry{Name: m.Label, Swatch: swatch(m.Colour, m.shape())})
	}
	return entries
}

// A shape is the attributes of a path that looks like a small piece of what is drawn.
func (s Series) shape() string {
	switch {
	case s.Kind == Dots:
		return `stroke-width="8" stroke-linecap="round" d="M9 6h.1"`
	case s.Kind == Halos:
		return `stroke-width="12" stroke-linecap="round" opacity=".45" d="M9 6h.1"`
	case s.Kind == Bars:
		return `stroke-width="10" d="M3 6h12"`
	case s.Kind == Area || s.Kind == Whiskers:
		return `stroke-width="10" opacity=".4" d="M3 6h12"`
	case s.Dashed:
		return `stroke-width="2" d="M0 6h18" stroke-dasharray="5 2"`
	}
	return `stroke-width="2" d="M0 6h18"`
}

func (m Mark) shape() string {
	path := "M0 6h18"
	if m.Upright {
		path = "M12 0v12"
	}
	return fmt.Sprintf(`stroke-width="2" stroke-dasharray="%s" d="%s"`, m.dashes(), path)
}

func swatch(ink Colour, shape string) template.HTML {
	const layout = `<svg width="18" height="12" aria-hidden="true"><path class="stroke %s" stroke="%s" %s/></svg>`
	return template.HTML(fmt.Sprintf(layout, ink.Name, ink.Light, shape)) //nolint:gosec // It holds only constants.
}
