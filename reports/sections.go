package reports

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
)

// overview is what a table of several summaries shows of each.
var overview = []metric{ttftP50, ttftP99, rejectedRate, abandonedRate, failedRate, goodput, hitRate}

func runSection(v *runView) section {
	s := section{Title: v.heading(), Intro: v.provenance()}
	if v.timed() {
		v.trace()
		s.addCharts(v.queueChart(), v.ttftByTimeChart(), v.ttftByPositionChart(), v.outcomeChart())
	}
	s.addCharts(v.distributionChart())
	s.Before = panels(checkPanel(v.Gate))
	s.After = panels(
		panel{Title: "Totals", Table: outcomeTable(v.summary)},
		panel{Title: "Latency", Table: latencyTable(v.summary)},
		panel{Title: "Measured against predicted", Table: v.predictionTable(),
			Note: "The model was given the run's arrivals and sizes, and none of its timings. " +
				"If it was fitted to this run, this shows the fit and is no test of it."},
		panel{Title: "By stream", Table: streamTable(v.summary)},
		errorPanel(v.Run.Requests),
	)
	return s
}

func (v *runView) predictionTable() *table {
	if v.Prediction == nil {
		return newTable()
	}
	t := comparisonTable(v.summary, v.Prediction.Summary)
	t.Header = append(t.Header, "90% interval")
	for i, row := range t.Rows {
		text := ""
		for _, m := range []metric{ttftMean, ttftP50, ttftP99, rejectedRate, hitRate} {
			if interval, ok := v.interval(m); ok && row[0] == m.name {
				text = m.format(interval[0]) + " to " + m.format(interval[1])
			}
		}
		t.Rows[i] = append(row, text)
	}
	return t
}

// errorPanel lists the most frequent messages of attempts that were not served.
func errorPanel(requests []record.Request) panel {
	const shown = 8
	counts := map[string]int{}
	for i := range requests {
		if r := &requests[i]; r.Error != "" && !r.Warmup {
			counts[r.Error]++
		}
	}
	messages := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], strings.Compare(a, b))
	})
	p := panel{Title: "Error messages", Table: newTable("message", "attempts")}
	for _, message := range messages[:min(len(messages), shown)] {
		p.Table.add(shorten(message, maxMessage), count(counts[message]))
	}
	if len(messages) > shown {
		p.Note = fmt.Sprintf("The most frequent of %s messages.", count(len(messages)))
	}
	return p
}

func sideBySideSection(views []*runView) section {
	var summaries []record.Summary
	for _, v := range views {
		summaries = append(summaries, v.summary)
	}
	metrics := worthShowing(overview, summaries...)
	t := newTable("run", "kind", "requests")
	for _, m := range metrics {
		t.Header = append(t.Header, m.name)
	}
	for _, v := range views {
		row := []string{v.shortLabel(), v.kind(), count(v.summary.Requests)}
		for _, m := range metrics {
			row = append(row, m.text(v.summary))
		}
		t.add(row...)
	}
	var notes []string
	if slices.ContainsFunc(views, func(v *runView) bool { return v.Run.Fingerprint != views[0].Run.Fingerprint }) {
		notes = append(notes, "These runs do not all have the same workload, so a difference may come from the load and not the server.")
	}
	if len(views) > maxDetailedRuns {
		notes = append(notes, fmt.Sprintf("Only the first %d are shown in detail.", maxDetailedRuns))
	}
	s := section{Title: "Runs side by side", Before: panels(panel{Title: "Results", Table: t, Note: strings.Join(notes, " ")})}
	overlay := overlayChart(views)
	overlay.Wide = true
	s.addCharts(overlay, accuracyChart(views, ttftP99), accuracyChart(views, rejectedRate))
	return s
}

func planSection(advice *plan.Advice, g goals) section {
	s := section{Title: "Why these settings", Intro: "All figures in this part are predictions."}
	s.addNotes("", advice.Why)
	var faults []string
	for _, finding := range advice.Review {
		faults = append(faults, finding.Message)
	}
	s.addNotes("What is wrong with the current settings", faults)
	if len(advice.TradeOff) > 1 {
		s.addCharts(limitWaitChart(advice, g), limitShareChart(advice, g))
	}
	s.addCharts(hitRateChart(advice.Curve, advice.HiCache))

	effect := newTable("", "now", "advised", "advised, in overload")
	for _, m := range worthShowing(overview, advice.Current, advice.Predicted) {
		effect.add(m.name, m.text(advice.Current), m.text(advice.Predicted), m.text(advice.Overload))
	}
	s.After = panels(
		panel{Title: "Before and after", Table: effect},
		panel{Title: "Headroom with the advice", Table: headroomFacts(advice.Headroom)},
		panel{Title: "Host cache", Table: cacheFacts(advice.HiCache)},
	)
	return s
}

func headroomFacts(h plan.Headroom) *table {
	t := newTable()
	bound := func(name, value string, found, open bool) {
		switch {
		case open:
			t.add(name, "at least "+value)
		case found:
			t.add(name, value)
		}
	}
	bound("highest load within the targets", figure(h.MaxLoad)+" times the scenario's", h.MaxLoad > 0, h.LoadOpen)
	bound("largest burst within the targets", countOf(h.MaxBurst, "request"), h.MaxBurst > 0, h.BurstOpen)
	if h.CapacityPerS > 0 {
		t.add("capacity", figure(h.CapacityPerS)+" requests/s")
	}
	if h.Bottleneck != "" {
		t.add("bottleneck", h.Bottleneck)
	}
	return t
}

func cacheFacts(c plan.HiCache) *table {
	t := newTable()
	if !c.Enable {
		return t
	}
	t.add("size", count(c.Tokens)+" tokens")
	for _, size := range []struct {
		name string
		gb   float64
	}{
		{"per rank", c.SizeGB}, {"per server", c.HostGB}, {"on the fullest NUMA node", c.NodeGB}, {"memory that a server may use", c.UsableGB},
	} {
		if size.gb > 0 {
			t.add(size.name, units.GB(size.gb))
		}
	}
	t.add("prefill saved", share(c.Saving))
	if c.With != nil && c.Without != nil {
		t.add("capacity", fmt.Sprintf("%s requests/s, against %s without", figure(c.With.CapacityPerS), figure(c.Without.CapacityPerS)))
	}
	return t
}

func sweepSection(g *sweepGrid) section {
	s := section{Title: "What if", Intro: "Each point is a prediction, made with the same random draws as every other."}
	s.addCharts(g.charts()...)

	summaries := make([]record.Summary, len(g.Points))
	for i := range g.Points {
		summaries[i] = g.Points[i].Summary
	}
	metrics := worthShowing(overview, summaries...)
	t := newTable("point")
	for _, a := range g.Axes {
		t.Header = append(t.Header, a.Key)
	}
	for _, m := range metrics {
		t.Header = append(t.Header, m.name)
	}
	t.Header = append(t.Header, "")
	for i := range g.Points {
		p, row := &g.Points[i], []string{strconv.Itoa(i + 1)}
		for axis, value := range g.position(i) {
			row = append(row, g.Axes[axis].Values[value])
		}
		for _, m := range metrics {
			row = append(row, m.text(p.Summary))
		}
		switch {
		case p.Cheapest:
			t.add(append(row, "meets the targets, cheapest")...)
		case g.HasSLO && p.MeetsSLO:
			t.add(append(row, "meets the targets")...)
		default:
			t.add(append(row, "")...)
		}
	}
	s.After = panels(panel{Title: countOf(len(g.Points), "point"), Table: t, Folded: len(g.Points) > 20})
	return s
}
