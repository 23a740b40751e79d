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

// addOverview adds the verdict on the runs and, if there are several, the section that sets them side by side.
func (d *document) addOverview(ctx context.Context, runs []run) error {
	switch len(runs) {
	case 0:
		return nil
	case 1:
		d.Verdicts = append(d.Verdicts, runs[0].verdict())
		return nil
	}
	plots := plotsOf(runs)
	overlay, err := plot.Overlay(ctx, plots)
	if err != nil {
		return err
	}
	s := section{Title: "Runs side by side", Before: panels(resultsPanel(runs))}
	s.addCharts(overlay, plot.Accuracy(plots, metric.TTFTP99), plot.Accuracy(plots, metric.Rejected))
	v := comparisonVerdict(runs)
	overTime, changes := trendSection(plots)
	v.Sentences = append(changes, v.Sentences...)
	d.Verdicts = append(d.Verdicts, v)
	d.add(s)
	d.add(overTime)
	return nil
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
	return s, changes
}

func comparisonVerdict(runs []run) verdict {
	v := verdict{Tone: toneNeutral, Headline: text.CountOf(len(runs), "run") + ", compared."}
	var origins []string
	var judged, passed int
	for i, r := range runs {
		origins = append(origins, r.Origin())
		if i < mostDetailedRuns {
			v.Sentences = append(v.Sentences, r.inBrief())
		}
		if r.gate != nil {
			judged++
		}
		if r.gate != nil && r.gate.Passed {
			passed++
		}
	}
	v.Status = text.Capital(text.List(text.Distinct(origins)))
	if judged > 0 {
		v.Tone = toneIf(passed == judged)
		v.Headline = fmt.Sprintf("Targets were met in %d of the %s that had them.", passed, text.CountOf(judged, "run"))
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
	t := text.NewTable(append([]string{"run", "kind", "requests"}, metrics.Names()...)...)
	for _, r := range runs {
		row := []string{r.ShortLabel(), r.Origin(), units.Count(r.Summary.Requests)}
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
	return panel{Title: "Results", Table: t, Note: strings.TrimSpace(note)}
}
