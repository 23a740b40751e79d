package page

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// addOverview sets several runs side by side. It returns a sentence for each change over time.
func (d *document) addOverview(ctx context.Context, runs []run) (changes []string, err error) {
	if len(runs) < 2 {
		return nil, nil
	}
	plots := plotsOf(runs)
	overlay, err := plot.Overlay(ctx, plots)
	if err != nil {
		return nil, err
	}
	s := section{Title: "Runs side by side", Before: panels(resultsPanel(runs))}
	s.addCharts(overlay, plot.Accuracy(plots, metric.TTFTP99), plot.Accuracy(plots, metric.Rejected))
	overTime, changes := trendSection(plots)
	d.add(s)
	d.add(overTime)
	return changes, nil
}

var followed = metric.Set{
	metric.TTFTMean, metric.TTFTP99, metric.ITLMean, metric.E2EMean,
	metric.Rejected, metric.Abandoned, metric.Failed, metric.HitRate,
}

// trendSection is empty unless enough of the runs are alike. It also returns a sentence for each change.
func trendSection(runs []*plot.Run) (s section, changes []string) {
	history := plot.History(runs)
	s.Title = "Trend over time"
	s.Intro = fmt.Sprintf("The %d complete runs of one workload, in the order in which they were made.", len(history))
	for _, m := range followed {
		c, found := plot.Trend(history, m)
		s.addCharts(c)
		changes = append(changes, found...)
	}
	s.addNotes("What changed", changes)
	return s, changes
}

func comparisonVerdict(runs []run, changes []string) verdict {
	const told = 3 // runs, and changes; the sections have them all
	v := verdict{Tone: toneNeutral, Headline: text.CountOf(len(runs), "run") + ", compared."}
	v.Sentences = changes[:min(len(changes), told)]
	var origins []string
	var judged, passed, failed int
	for i, r := range runs {
		origins = append(origins, r.Origin())
		if len(runs) <= told {
			v.Items = append(v.Items, r.inBrief())
		}
		switch {
		case r.gate != nil && r.gate.Passed:
			judged, passed = judged+1, passed+1
		case r.gate != nil:
			judged++
		case i < mostDetailedRuns && r.failed():
			failed++
		}
	}
	v.Status = text.Capital(text.List(text.Distinct(origins)))
	switch {
	case judged > 0:
		v.Tone = toneIf(passed > 0)
		if passed > 0 && passed < judged+failed {
			v.Tone = toneWary
		}
		v.Headline = fmt.Sprintf("Targets were met in %d of the %s that had them.", passed, text.CountOf(judged, "run"))
	case failed > 0:
		v.Tone = toneBad
		v.Headline = fmt.Sprintf("The server was overloaded or failing in %d of the runs.", failed)
	}
	return v
}

// inBrief tells of one run among several.
func (r run) inBrief() string {
	words := r.ShortLabel() + " — " + whatUsersGot(&r.Summary)
	if !r.Complete {
		words += " It is incomplete."
	}
	if r.gate != nil {
		words += " It " + gateOutcome(r.gate) + "."
	}
	return words
}

func resultsPanel(runs []run) panel {
	var summaries []*record.Summary
	for _, r := range runs {
		summaries = append(summaries, &r.Summary)
	}
	metrics := overview.WorthShowing(summaries...)
	t := text.NewTable(append([]string{"run", "result", "kind", "requests"}, metrics.Names()...)...)
	for _, r := range runs {
		row := []string{r.ShortLabel(), "", r.Origin(), units.Count(r.Summary.Requests)}
		if r.gate != nil {
			row[1] = gateOutcome(r.gate)
		}
		t.Add(append(row, metrics.Texts(&r.Summary)...)...)
	}

	note := metrics.Note()
	if slices.ContainsFunc(runs, func(r run) bool { return r.Fingerprint != runs[0].Fingerprint }) {
		note += " These runs do not all have the same workload, " +
			"so a difference may come from the load and not the server."
	}
	if len(runs) > mostDetailedRuns {
		note += fmt.Sprintf(" Only the first %d are shown in detail.", mostDetailedRuns)
	}
	return panel{Title: "Results", Table: metric.WithoutEmptyColumns(t), Note: strings.TrimSpace(note)}
}
