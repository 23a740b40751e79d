package page

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/gate"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
	"github.com/spillway-llm/spillway/scenarios"
)

// run is a run of the page, summarised.
type run struct {
	*plot.Run
	gate *gate.Result // nil if it was not judged
	path string
}

func (p *Page) prepareRuns(ctx context.Context) (runs []run, err error) {
	for i, result := range p.Runs {
		s := p.scenarioOf(result.Run)
		r := &plot.Run{
			Run: result.Run, Prediction: result.Prediction,
			Label: text.Shorten(cmp.Or(result.Label, result.Run.Name, "unnamed run"), longestLabel),
			Dots:  min(mostDots, mostPageDots/min(len(p.Runs), mostDetailedRuns)),
		}
		if len(p.Runs) > 1 {
			r.Number = i + 1
		}
		if r.Summary, err = result.Run.SummaryContext(ctx, slo.Targets(s)); err != nil {
			return nil, err
		}
		r.HoldTo(s)
		runs = append(runs, run{r, result.Gate, result.Path})
	}
	return runs, nil
}

// scenarioOf prefers the scenario that a run carries to the page's, and either to one with no targets.
func (p *Page) scenarioOf(r *record.Run) *scenarios.Scenario {
	if len(r.Scenario) > 0 {
		if own, err := scenarios.Parse("run.json", r.Scenario); err == nil {
			return own
		}
	}
	return cmp.Or(p.Scenario, &scenarios.Scenario{})
}

func plotsOf(runs []run) []*plot.Run {
	plots := make([]*plot.Run, len(runs))
	for i, r := range runs {
		plots[i] = r.Run
	}
	return plots
}

func (r run) warnings() []record.Warning {
	warnings := slices.Clone(r.Summary.Warnings)
	if r.Prediction != nil {
		warnings = append(warnings, r.Prediction.Warnings...)
	}
	if r.gate != nil {
		warnings = append(warnings, r.gate.Warnings...)
	}
	return warnings
}

// deployment is what a predicted run assumed, or nil.
func (r run) deployment() *model.Deployment {
	var d model.Deployment
	if _, err := config.Decode("run.json", r.Deployment, nil, &d); err != nil || len(r.Deployment) == 0 {
		return nil
	}
	return &d
}

func titleOf(runs []run) string {
	switch {
	case len(runs) == 0:
		return "Load and capacity report"
	case len(runs) == 1:
		return runs[0].title()
	case !slices.ContainsFunc(runs, func(r run) bool { return r.Name != runs[0].Name }) && runs[0].Name != "":
		return text.CountOf(len(runs), "run") + " of " + text.Shorten(runs[0].Name, longestLabel)
	}
	return text.CountOf(len(runs), "run") + ", compared"
}

// addRuns adds the verdict, the runs side by side, what happened in each, any advice, and then the figures.
func (p *Page) addRuns(ctx context.Context, d *document, runs []run) error {
	changes, err := d.addOverview(ctx, runs)
	if err != nil {
		return err
	}
	d.open(p.runsVerdict(runs, changes))
	detailed := runs[:min(len(runs), mostDetailedRuns)]
	for _, r := range detailed {
		s := section{Title: "What happened in " + r.name(), Intro: r.provenance(), Folded: len(runs) > 2}
		if err := d.addTimeline(ctx, s, r.Run); err != nil {
			return err
		}
	}
	if p.Plan != nil {
		d.addPlan(p.Plan, plot.GoalsOf(p.Scenario), slices.ContainsFunc(runs, mismatched))
	}
	for _, r := range detailed {
		if err := ctx.Err(); err != nil {
			return err
		}
		d.add(r.figures())
	}
	speed := section{Title: "Server speed", Folded: true}
	speed.addCharts(plot.Prefill(ctx, plotsOf(detailed), p.Deployment))
	d.add(speed)
	return nil
}

func (d *document) addTimeline(ctx context.Context, s section, r *plot.Run) error {
	lanes, caption, err := r.Timeline(ctx)
	s.addTimeline(caption, lanes)
	d.add(s)
	return err
}

func (r run) name() string {
	if r.Number > 0 {
		return fmt.Sprintf("run %d, %s", r.Number, r.Label)
	}
	return "the run " + r.Label
}

// figures is the section of the run's tables, and of its charts that are not against time.
func (r run) figures() section {
	s := section{Title: "The figures of " + r.name(), Folded: true, Before: panels(checksPanel(r.gate))}
	s.addCharts(r.Charts()...)
	s.After = panels(
		panel{Title: "Totals", Table: metric.Totals(&r.Summary)},
		panel{Title: "Latency", Table: metric.Latencies(&r.Summary)},
		r.predictionPanel(),
		panel{Title: "By stream", Table: metric.Streams(&r.Summary)},
		errorsPanel(r.Run.Run),
	)
	return s
}

// provenance says where the numbers come from.
func (r run) provenance() string {
	if r.Kind == record.Predicted {
		return "Predicted by the model. No server was measured."
	}
	words := "Measured"
	if r.Kind == record.Imported {
		words = "Imported (" + cmp.Or(r.Source, "unknown format") + "), and measured by another tool"
	}
	if !r.Start.IsZero() {
		words += r.Start.UTC().Format(" on 2 January 2006 at 15:04 UTC")
	}
	if simulated := strings.Contains(r.Server.Version, "spillway"); simulated {
		return words + ", against Spillway's own simulated server. No GPU was measured."
	}
	if engine := strings.TrimSpace(r.Server.Engine + " " + r.Server.Version); engine != "" {
		words += ", against " + engine
	}
	if r.Server.Model != "" {
		words += ", serving " + r.Server.Model
	}
	return text.Shorten(words, longestMessage) + "."
}

func (r run) predictionPanel() panel {
	if r.Prediction == nil {
		return panel{}
	}
	return panel{
		Title: "Measured against predicted", Table: metric.ComparisonWithIntervals(&r.Summary, r.Prediction),
		Note: "The model was given the run's arrivals and sizes, and none of its timings. " +
			"If it was fitted to this run, this shows the fit and is no test of it.",
	}
}

// errorsPanel lists the most frequent messages of attempts that were not served.
func errorsPanel(run *record.Run) panel {
	const shown = 8
	counts := map[string]int{}
	for _, r := range run.All() {
		if r.Error != "" && !r.Warmup {
			counts[r.Error]++
		}
	}
	messages := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], strings.Compare(a, b))
	})
	p := panel{Title: "Error messages", Table: text.NewTable("message", "attempts")}
	if len(messages) > shown {
		p.Note = fmt.Sprintf("The most frequent of %s messages.", units.Count(len(messages)))
		messages = messages[:shown]
	}
	for _, message := range messages {
		p.Table.Add(text.Shorten(message, longestMessage), units.Count(counts[message]))
	}
	return p
}
