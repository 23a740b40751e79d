// Package page writes the HTML report.
//
// Read page.go for what a page holds and in which order, verdict.go for its first screen, and document.go for the shape
// that assets/page.html fills. Then run.go with run_verdict.go and compare.go, plan.go, sweep.go, sizing.go and
// observe.go each make the verdict and the sections for one kind of result. They share the words of cause.go,
// commands.go, bill.go, trust.go, gate.go and words.go. whatif.go holds the points of a sweep or a sizing for the
// page's controls. html.go and library.go put it all, with the scripts, into one file.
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
	Path  string // of its folder, for the commands that the page suggests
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
		Title: cmp.Or(p.Title, titleOf(runs)), Note: p.Note, Version: p.Version,
		Warnings: p.warnings(runs), Commands: p.commands(runs),
	}
	if p.Deployment != nil {
		d.Deployment = strings.Split(strings.TrimSpace(string(config.YAML(p.Deployment))), "\n")
	}
	return d, cmp.Or(p.addResults(ctx, d, runs), ctx.Err())
}

// addResults adds each kind of result that the page has. The first gives the verdict.
func (p *Page) addResults(ctx context.Context, d *document, runs []run) (err error) {
	goals := plot.GoalsOf(p.Scenario)
	switch {
	case len(runs) > 0:
		err = p.addRuns(ctx, d, runs)
	case p.Plan != nil:
		present := simulate(ctx, p.Scenario, p.Deployment)
		d.open(p.planVerdict(present))
		err = d.addSimulated(ctx, section{Title: "What happens now"}, present)
		if err == nil && present != nil && len(p.Plan.Set) > 0 {
			advised, _ := p.Deployment.With(p.Plan.Set...) // nil if they were not made for each other
			after := section{Title: "What happens with the advice", Folded: true}
			err = d.addSimulated(ctx, after, simulate(ctx, p.Scenario, advised))
		}
		d.addPlan(p.Plan, goals, false)
	}
	if o := p.Observation; o != nil && err == nil {
		replay := simulate(ctx, o.Traffic, o.Deployment)
		d.open(d.addObservation(o, replay))
		err = d.addSimulated(ctx, section{Title: "Inside the replay", Folded: len(o.Check.Missed) > 0}, replay)
	}
	if p.Sizing != nil {
		d.open(d.addSizing(p.Sizing, p.Deployment, goals))
	}
	if p.Sweep != nil {
		d.open(d.addSweep(p.Sweep, p.Deployment, goals))
	}
	return err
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
