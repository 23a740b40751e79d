package reports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// runView holds what several parts of a page need of one run.
type runView struct {
	RunResult
	number  int // from 1, or 0 when it is the page's only run
	goals   goals
	summary record.Summary
	ttfts   []float64   // sorted
	replay  *record.Run // the prediction's requests, or nil
	dots    int         // the most that one series may draw

	// Set by trace.
	clock                  clock
	backlog, replayBacklog backlog
}

func newRunView(p *Page, index int) *runView {
	v := &runView{RunResult: p.Runs[index], dots: min(maxDots, pageDots/min(len(p.Runs), maxDetailedRuns))}
	if len(p.Runs) > 1 {
		v.number = index + 1
	}
	v.Label = shorten(cmp.Or(v.Label, v.Run.Name, "unnamed run"), 120)
	scenario := p.Scenario
	if len(v.Run.Scenario) > 0 {
		if own, err := scenarios.Parse("run.json", v.Run.Scenario); err == nil {
			scenario = own
		}
	}
	var targets record.Targets
	if scenario != nil {
		targets = model.Targets(scenario)
	}
	v.goals, v.summary, v.ttfts = newGoals(scenario), v.Run.Summary(targets), sortedTTFTs(v.Run.Requests)
	if v.Prediction != nil {
		v.replay = v.Prediction.Run
	}
	return v
}

// timed reports whether the run says when its requests were sent.
func (v *runView) timed() bool {
	return len(v.Run.Requests) > 0 && !v.Run.Warned(record.WarnNoSendTimes)
}

// trace prepares the charts against time, which only runs shown in detail have.
func (v *runView) trace() {
	end := lastEnd(v.Run.Requests)
	v.backlog = newBacklog(v.Run.Requests)
	if v.replay != nil {
		end = max(end, lastEnd(v.replay.Requests))
		v.replayBacklog = newBacklog(v.replay.Requests)
	}
	v.clock = newClock(end)
}

// kind counts an import as measured. provenance tells the two apart.
func (v *runView) kind() string {
	if v.Run.Kind == record.Predicted {
		return "predicted"
	}
	return "measured"
}

func (v *runView) shortLabel() string { return fmt.Sprintf("%d. %s", v.number, shorten(v.Label, 48)) }

func (v *runView) heading() string {
	if v.number == 0 {
		return "The run: " + v.Label
	}
	return fmt.Sprintf("Run %d: %s", v.number, v.Label)
}

// provenance says where the numbers come from.
func (v *runView) provenance() string {
	if v.Run.Kind == record.Predicted {
		return "Predicted by the model. No server was measured."
	}
	text := "Measured"
	if v.Run.Kind == record.Imported {
		text = "Imported (" + cmp.Or(v.Run.Source, "unknown format") + "), and measured by another tool"
	}
	if !v.Run.Start.IsZero() {
		text += v.Run.Start.UTC().Format(" on 2 January 2006 at 15:04 UTC")
	}
	server := v.Run.Server
	if strings.Contains(server.Version, "spillway") {
		return text + ", against Spillway's own simulated server. No GPU was measured."
	}
	if engine := strings.TrimSpace(server.Engine + " " + server.Version); engine != "" {
		text += ", against " + engine
	}
	if server.Model != "" {
		text += ", serving " + server.Model
	}
	return shorten(text, maxMessage) + "."
}

// interval returns the prediction's 90% interval of a metric, if it has one.
func (v *runView) interval(m metric) ([2]float64, bool) {
	if v.Prediction == nil {
		return [2]float64{}, false
	}
	all := &v.Prediction.Interval
	interval, ok := map[string][2]float64{
		ttftMean.name: all.TTFTMean, ttftP50.name: all.TTFTP50, ttftP99.name: all.TTFTP99,
		rejectedRate.name: all.RejectedRate, hitRate.name: all.HitRate,
	}[m.name]
	_, predicted := m.of(v.Prediction.Summary)
	return interval, ok && predicted
}

func (v *runView) warnings() []record.Warning {
	warnings := slices.Clone(v.summary.Warnings)
	if v.Prediction != nil {
		warnings = append(warnings, v.Prediction.Warnings...)
	}
	if v.Gate != nil {
		warnings = append(warnings, v.Gate.Warnings...)
	}
	return warnings
}
