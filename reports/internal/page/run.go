package page

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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
}

func (p *Page) prepareRuns(ctx context.Context) (runs []run, err error) {
	for i, result := range p.Runs {
		s := p.scenarioOf(result.Run)
		r := &plot.Run{
			Run: result.Run, Prediction: result.Prediction, Goals: plot.GoalsOf(s),
			Label: text.Shorten(cmp.Or(result.Label, result.Run.Name, "unnamed run"), longestLabel),
			Dots:  min(mostDots, mostPageDots/min(len(p.Runs), mostDetailedRuns)),
		}
		if len(p.Runs) > 1 {
			r.Number = i + 1
		}
		if r.Summary, err = result.Run.SummaryContext(ctx, slo.Targets(s)); err != nil {
			return nil, err
		}
		runs = append(runs, run{r, result.Gate})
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

// verdict is that of a page's only run.
func (r run) verdict() verdict {
	v := verdict{
		Tone: toneNeutral, Status: text.Capital(r.Origin()), Headline: whatUsersGot(&r.Summary),
		Figures: keyFigures(&r.Summary, r.Goals, ""),
	}
	if r.gate != nil {
		v.Sentences = append([]string{v.Headline}, gateFaults(r.gate)...)
		v.Tone, v.Headline = toneIf(r.gate.Passed), "This run "+gateOutcome(r.gate)+"."
	}
	if !r.Complete {
		v.Sentences = append(v.Sentences, "The run is incomplete, so these figures cover only a part of it.")
	}
	if interval, ok := metric.TTFTP99.Interval(r.Prediction); ok && r.Summary.TTFT.Count > 0 {
		v.Sentences = append(v.Sentences, fmt.Sprintf(
			"For the same requests, the model predicts a p99 of %s (%s to %s) with %s rejected.",
			metric.TTFTP99.Text(&r.Prediction.Summary), text.Seconds(interval[0]), text.Seconds(interval[1]),
			units.Share(r.Prediction.RejectedRate)))
	}
	return v
}

func toneIf(good bool) string {
	if good {
		return toneGood
	}
	return toneBad
}

// whatUsersGot tells a summary in plain words.
func whatUsersGot(s *record.Summary) string {
	if s.Requests == 0 {
		return "There are no requests to report."
	}
	sent := text.CountOf(s.Requests, "request")
	if retried := s.Final.Requests < s.Requests; retried {
		sent = text.CountOf(s.Requests, "attempt")
	}
	ends := []string{units.Count(s.Outcomes.OK) + " served"}
	addLoss := func(n int, how string) {
		if n > 0 {
			ends = append(ends, units.Count(n)+" "+how)
		}
	}
	addLoss(s.Outcomes.Rejected, "turned away by the server")
	addLoss(s.Outcomes.Abandoned, "given up by the client")
	addLoss(s.Outcomes.Failed, "failed")

	words := sent + ", all served."
	if len(ends) > 1 {
		words = sent + ": " + text.List(ends) + "."
	}
	if s.TTFT.Count > 0 {
		words += fmt.Sprintf(" Half of the answers started within %s, and 99%% within %s.",
			text.Seconds(s.TTFT.P50), text.Seconds(s.TTFT.P99))
	}
	return words
}

// addDetails adds a section for each run, and one for the speed of the server in all of them.
func (d *document) addDetails(ctx context.Context, runs []run, deployment *model.Deployment) error {
	for _, r := range runs {
		charts, err := r.Charts(ctx)
		if err != nil {
			return err
		}
		s := r.section()
		s.addCharts(charts...)
		d.add(s)
	}
	speed := section{Title: "Server speed"}
	speed.addCharts(plot.Prefill(ctx, plotsOf(runs), deployment))
	d.add(speed)
	return ctx.Err()
}

// section holds all but the run's charts.
func (r run) section() section {
	s := section{Title: "The run: " + r.Label, Intro: r.provenance()}
	if r.Number > 0 {
		s.Title = fmt.Sprintf("Run %d: %s", r.Number, r.Label)
	}
	s.Before = panels(checksPanel(r.gate))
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
