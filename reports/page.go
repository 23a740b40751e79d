package reports

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/gate"
	"github.com/spillway-llm/spillway/scenarios"
)

// Page is what an HTML report shows. Every field may be left out, and its part of the page with it.
type Page struct {
	Title   string
	Note    string // shown under the title
	Command string // makes this report again; must hold no secret
	Version string // of Spillway

	Runs []RunResult
	// Scenario gives the targets that charts mark. A run that carries a scenario uses its own.
	Scenario *scenarios.Scenario
	// Deployment is what the predictions assumed.
	Deployment *model.Deployment
	Plan       *plan.Advice
	Sweep      *plan.Sweep
	Warnings   []record.Warning // beyond those that the fields above carry
}

// RunResult is a run, with what else is known of it.
type RunResult struct {
	Label string // the run's own name when empty
	Run   *record.Run
	// Prediction is a replay of Run. Charts show its requests too if it kept them.
	Prediction *model.Prediction
	Gate       *gate.Result
}

// Bounds that keep a page under 5 MB whatever it shows.
const (
	maxDetailedRuns = 10   // more appear only side by side
	maxDots         = 1500 // in one series
	pageDots        = 6000 // in one series, summed over runs
	maxRows         = 500
	maxWarnings     = 100
	maxMessage      = 600 // characters
)

// document is a Page in the shape of the template: the verdicts, then the evidence.
type document struct {
	Title, Note, Version string
	Verdicts             []verdict
	Sections             []section
	Warnings             []string
	Commands             []commandBlock
	Deployment           []string // lines of YAML
}

type section struct {
	Title, Intro  string
	Notes         []notes
	Before, After []panel // around the charts
	Charts        []*chart
}

// notes is a list of sentences under a heading.
type notes struct {
	Title string
	Items []string
}

// panel is a table with a heading.
type panel struct {
	Title, Note string
	Table       *table
	Folded      bool
}

// commandBlock is text to paste.
type commandBlock struct {
	Title string
	Lines []string
}

func (s *section) addCharts(charts ...*chart) {
	for _, c := range charts {
		if !c.empty() {
			c.fit()
			s.Charts = append(s.Charts, c)
		}
	}
}

func (s *section) addNotes(title string, items []string) {
	if len(items) > 0 {
		s.Notes = append(s.Notes, notes{title, items})
	}
}

// panels drops those with no rows, and cuts long ones.
func panels(all ...panel) []panel {
	all = slices.DeleteFunc(all, func(p panel) bool { return len(p.Table.Rows) == 0 })
	for i := range all {
		if p := &all[i]; len(p.Table.Rows) > maxRows {
			p.Note = fmt.Sprintf("The first %d of %s rows. %s", maxRows, count(len(p.Table.Rows)), p.Note)
			p.Table.Rows = p.Table.Rows[:maxRows]
		}
	}
	return all
}

func (d *document) add(s section) {
	if len(s.Notes)+len(s.Before)+len(s.Charts)+len(s.After) > 0 {
		d.Sections = append(d.Sections, s)
	}
}

func (p *Page) check() error {
	if slices.ContainsFunc(p.Runs, func(r RunResult) bool { return r.Run == nil }) {
		return errors.New("a run of the page is nil")
	}
	if p.Sweep != nil {
		size := 1
		for _, a := range p.Sweep.Axes {
			size *= len(a.Values)
		}
		if size == 0 || size != len(p.Sweep.Points) {
			return fmt.Errorf("the sweep has %d points where its axes make %d", len(p.Sweep.Points), size)
		}
	}
	return nil
}

func (p *Page) document() *document {
	d := &document{Title: p.Title, Note: p.Note, Version: p.Version}
	if d.Title == "" {
		d.Title = "Load and capacity report"
	}
	g := newGoals(p.Scenario)
	views := make([]*runView, len(p.Runs))
	for i := range p.Runs {
		views[i] = newRunView(p, i)
	}

	if p.Plan != nil {
		d.Verdicts = append(d.Verdicts, planVerdict(p.Plan, g))
	}
	if p.Sweep != nil {
		grid := newSweepGrid(p.Sweep, g)
		d.Verdicts = append(d.Verdicts, sweepVerdict(grid))
		d.add(sweepSection(grid))
	}
	switch {
	case len(views) == 1:
		d.Verdicts = append(d.Verdicts, runVerdict(views[0]))
	case len(views) > 1:
		d.Verdicts = append(d.Verdicts, runsVerdict(views))
		d.add(sideBySideSection(views))
	}
	if p.Plan != nil {
		d.add(planSection(p.Plan, g))
	}
	detailed := views[:min(len(views), maxDetailedRuns)]
	for _, v := range detailed {
		d.add(runSection(v))
	}
	speed := section{Title: "Server speed"}
	speed.addCharts(prefillChart(detailed, p.Deployment))
	d.add(speed)

	d.Warnings = p.warnings(views)
	d.Commands = p.commands(views)
	if p.Deployment != nil {
		d.Deployment = strings.Split(strings.TrimSpace(string(config.YAML(p.Deployment))), "\n")
	}
	return d
}

func (p *Page) warnings(views []*runView) []string {
	var messages []string
	add := func(prefix string, warnings []record.Warning) {
		for _, w := range warnings {
			messages = append(messages, prefix+sentence(shorten(w.Message, maxMessage)))
		}
	}
	add("", p.Warnings)
	if p.Plan != nil {
		add("", p.Plan.Warnings)
	}
	if p.Sweep != nil {
		add("", p.Sweep.Warnings)
	}
	for _, v := range views {
		prefix := ""
		if len(views) > 1 {
			prefix = v.shortLabel() + ": "
		}
		add(prefix, v.warnings())
	}
	if messages = distinct(messages); len(messages) > maxWarnings {
		return append(messages[:maxWarnings], fmt.Sprintf("And %s more.", count(len(messages)-maxWarnings)))
	}
	return messages
}

func (p *Page) commands(views []*runView) []commandBlock {
	var runs []string
	for _, v := range views {
		if command := v.Run.Command; command != "" && command != p.Command {
			runs = append(runs, command)
		}
	}
	var blocks []commandBlock
	if len(runs) > 0 {
		blocks = append(blocks, commandBlock{"The runs", distinct(runs)})
	}
	if p.Command != "" {
		blocks = append(blocks, commandBlock{"This report", []string{p.Command}})
	}
	return blocks
}
