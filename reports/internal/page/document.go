package page

import (
	"fmt"
	"slices"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// document is a Page in the shape of the template: the verdict, then the evidence.
type document struct {
	Title, Note, Version string
	Verdict              *verdict
	// WhatIf moves the verdict to other points.
	WhatIf     *whatIf
	Sections   []section
	Warnings   []string
	Commands   []commandBlock
	Deployment []string // lines of YAML
}

// add leaves out a section with nothing in it.
func (d *document) add(s section) {
	parts := len(s.Notes) + len(s.Commands) + len(s.Before) + len(s.Lanes) + len(s.Charts) + len(s.After)
	if parts > 0 || s.WhatIf != nil {
		d.Sections = append(d.Sections, s)
	}
}

// addWhatIf gives the controls to the first such section, unless the verdict is already of something else.
func (d *document) addWhatIf(s section, w *whatIf) {
	if d.Verdict == nil {
		d.WhatIf, s.Live = w, true
	}
	s.WhatIf = w
	d.add(s)
}

// open gives the page its verdict. Those of any further results are told below it, with no colour.
func (d *document) open(v verdict) {
	if d.Verdict == nil {
		d.Verdict = &v
		return
	}
	s := section{Title: v.Headline, Folded: true, Commands: v.Change.Commands}
	s.addNotes("", v.Sentences)
	for _, a := range v.Answers() {
		s.addNotes(a.Question, a.Sentences)
	}
	d.add(s)
}

// needsECharts reports whether any chart can be made interactive.
func (d *document) needsECharts() bool {
	return slices.ContainsFunc(d.Sections, func(s section) bool {
		return len(s.Lanes) > 0 || slices.ContainsFunc(s.Charts, func(c *chart.Chart) bool { return !c.Still })
	})
}

// section holds its parts in this order.
type section struct {
	Title, Intro string
	Folded       bool
	Notes        []notes
	Commands     []commandBlock
	Before       []panel
	// Lanes make one timeline, which the Caption explains.
	Lanes   []*chart.Chart
	Caption string
	Charts  []*chart.Chart
	// WhatIf gives a table. If it is Live, scripts replace that and the charts.
	WhatIf *whatIf
	Live   bool
	After  []panel
}

// notes is a list of sentences under a heading.
type notes struct {
	Title string
	Items []string
}

func (s *section) addTimeline(caption string, lanes []*chart.Chart) {
	s.Lanes, s.Caption = drawable(lanes), caption
}

func (s *section) addCharts(charts ...*chart.Chart) { s.Charts = append(s.Charts, drawable(charts)...) }

func drawable(charts []*chart.Chart) []*chart.Chart {
	charts = slices.DeleteFunc(charts, (*chart.Chart).Empty)
	for _, c := range charts {
		c.Fit()
	}
	return charts
}

func (s *section) addNotes(title string, items []string) {
	if len(items) > 0 {
		s.Notes = append(s.Notes, notes{title, items})
	}
}

// panel is a table with a heading.
type panel struct {
	Title, Note string
	Table       *text.Table
}

// panels drops those with no rows, and cuts long ones.
func panels(all ...panel) []panel {
	all = slices.DeleteFunc(all, func(p panel) bool { return p.Table == nil || p.Table.Empty() })
	for i := range all {
		if p := &all[i]; len(p.Table.Rows) > mostRows {
			p.Note = fmt.Sprintf("The first %d of %s rows. %s", mostRows, units.Count(len(p.Table.Rows)), p.Note)
			p.Table.Rows = p.Table.Rows[:mostRows]
		}
	}
	return all
}
