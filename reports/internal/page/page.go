// Package page writes the HTML report.
//
// Read page.go for what a page holds and in which order, and document.go for the shape that assets/page.html fills.
// Then run.go, plan.go and sweep.go each make the verdict and the section for one kind of result, and gate.go words a
// gate's checks. html.go and library.go put it all, with the scripts, into one file.
package page

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/model/observe"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/gate"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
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
	Sizing     *fleet.Sizing
	// Observation is production beside its replay.
	Observation *observe.Observation
	Warnings    []record.Warning // beyond those that the fields above carry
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
	mostDetailedRuns = 10   // more appear only side by side
	mostDots         = 1500 // in one series
	mostPageDots     = 6000 // in one series, summed over runs
	mostRows         = 500
	mostWarnings     = 100
	longestMessage   = 600 // characters
	longestLabel     = 120
)

func (p *Page) check() error {
	if slices.ContainsFunc(p.Runs, func(r RunResult) bool { return r.Run == nil }) {
		return errors.New("a run of the page is nil")
	}
	if p.Sweep == nil {
		return nil
	}
	size := 1
	for _, a := range p.Sweep.Axes {
		size *= len(a.Values)
	}
	if size == 0 || size != len(p.Sweep.Points) {
		return fmt.Errorf("the sweep has %d points where its axes make %d", len(p.Sweep.Points), size)
	}
	return nil
}

func (p *Page) document(ctx context.Context) (*document, error) {
	runs, err := p.prepareRuns(ctx)
	if err != nil {
		return nil, err
	}
	d := &document{
		Title: cmp.Or(p.Title, "Load and capacity report"), Note: p.Note, Version: p.Version,
		Warnings: p.warnings(runs), Commands: p.commands(runs),
	}
	if p.Deployment != nil {
		d.Deployment = strings.Split(strings.TrimSpace(string(config.YAML(p.Deployment))), "\n")
	}

	if p.Observation != nil {
		d.addObservation(p.Observation)
	}

	// The advice has the first verdict, but the overviews of a sweep or of several runs come before its reasons.
	goals := plot.GoalsOf(p.Scenario)
	if p.Plan != nil {
		d.Verdicts = append(d.Verdicts, planVerdict(p.Plan, goals))
	}
	if p.Sizing != nil {
		d.addSizing(p.Sizing, goals)
	}
	if p.Sweep != nil {
		grid := plot.NewGrid(p.Sweep, goals)
		d.Verdicts = append(d.Verdicts, sweepVerdict(grid))
		d.add(sweepSection(grid))
	}
	if err := d.addOverview(ctx, runs); err != nil {
		return nil, err
	}
	if p.Plan != nil {
		d.add(planSection(p.Plan, goals))
	}
	if err := d.addDetails(ctx, runs[:min(len(runs), mostDetailedRuns)], p.Deployment); err != nil {
		return nil, err
	}
	return d, nil
}

// warnings gathers those of every part, each once.
func (p *Page) warnings(runs []run) []string {
	var messages []string
	add := func(prefix string, warnings []record.Warning) {
		for _, w := range warnings {
			messages = append(messages, prefix+asSentence(w.Message))
		}
	}
	add("", p.Warnings)
	if p.Observation != nil {
		add("", p.Observation.Warnings)
	}
	if p.Plan != nil {
		add("", p.Plan.Warnings)
	}
	if p.Sweep != nil {
		add("", p.Sweep.Warnings)
	}
	if p.Sizing != nil {
		add("", p.Sizing.Warnings)
	}
	for _, r := range runs {
		prefix := ""
		if len(runs) > 1 {
			prefix = r.ShortLabel() + ": "
		}
		add(prefix, r.warnings())
	}
	messages = text.Distinct(messages)
	if more := len(messages) - mostWarnings; more > 0 {
		return append(messages[:mostWarnings], fmt.Sprintf("And %s more.", units.Count(more)))
	}
	return messages
}

func asSentence(message string) string { return text.Sentence(text.Shorten(message, longestMessage)) }

func (p *Page) commands(runs []run) (blocks []commandBlock) {
	var ofRuns []string
	for _, r := range runs {
		if r.Command != "" && r.Command != p.Command {
			ofRuns = append(ofRuns, r.Command)
		}
	}
	if len(ofRuns) > 0 {
		blocks = append(blocks, commandBlock{"The runs", text.Distinct(ofRuns)})
	}
	if p.Command != "" {
		blocks = append(blocks, commandBlock{"This report", []string{p.Command}})
	}
	return blocks
}
