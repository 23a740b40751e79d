package plot

import (
	"fmt"
	"slices"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/text"
	"github.com/spillway-llm/spillway/scenarios"
)

// Run is a run as a page shows it.
type Run struct {
	*record.Run
	Label      string
	Number     int // from 1, or 0 when it is the page's only run
	Goals      Goals
	Targets    record.Targets
	Verdict    slo.Verdict // empty without an SLO
	Summary    record.Summary
	Prediction *model.Prediction // a replay of the run, or nil
	Dots       int               // the most that one series may draw

	// Only runs that are shown in detail need these, so they are worked out when first asked for.
	ttfts  []float64
	queue  *backlog
	times  *timeline
	strain *Strain
}

// HoldTo gives the run the targets of s, and the verdict on its Summary, which must have been made with them.
func (r *Run) HoldTo(s *scenarios.Scenario) {
	if r.Goals, r.Targets = GoalsOf(s), slo.Targets(s); slo.Any(s) {
		r.Verdict = slo.Judge(s, &r.Summary)
	}
}

// Origin is "measured" or "predicted". An import counts as measured.
func (r *Run) Origin() string {
	if r.Kind == record.Predicted {
		return "predicted"
	}
	return "measured"
}

// ShortLabel names the run among several.
func (r *Run) ShortLabel() string {
	return fmt.Sprintf("%d. %s", r.Number, text.Shorten(r.Label, text.LongestName))
}

// Charts returns those of the run's own charts that are not against time.
func (r *Run) Charts() []*chart.Chart {
	if !r.timed() {
		return []*chart.Chart{r.distribution()}
	}
	return []*chart.Chart{r.distribution(), r.timeline().ttftByPosition()}
}

func (r *Run) timeline() *timeline {
	if r.times == nil {
		r.times = newTimeline(r)
	}
	return r.times
}

// timed reports whether the run says when its requests were sent.
func (r *Run) timed() bool { return r.Len() > 0 && !r.Warned(record.WarnNoSendTimes) }

// replayed returns the prediction's run, which is empty unless that was kept.
func (r *Run) replayed() *record.Run {
	if r.Prediction == nil || r.Prediction.Run == nil {
		return &record.Run{}
	}
	return r.Prediction.Run
}

func (r *Run) backlog() *backlog {
	if r.queue == nil {
		r.queue = new(newBacklog(r.Run))
	}
	return r.queue
}

func (r *Run) sortedTTFTs() []float64 {
	if r.ttfts == nil {
		r.ttfts = sortedTTFTs(r.Run)
	}
	return r.ttfts
}

// sortedTTFTs returns the TTFTs that a summary covers, in seconds.
func sortedTTFTs(run *record.Run) []float64 {
	ttfts := collect(run, record.OK, func(_ int, r *record.Request) float64 { return r.TTFT.Seconds() })
	slices.Sort(ttfts)
	return ttfts
}

// collect takes a value from each attempt that ended in outcome, apart from those of the warm-up.
func collect[T any](run *record.Run, outcome record.Outcome, of func(int, *record.Request) T) []T {
	counts := func(r *record.Request) bool { return r.Outcome == outcome && !r.Warmup }
	n := 0 // counting first spares a long run the copies of a growing slice
	for _, r := range run.All() {
		if counts(r) {
			n++
		}
	}
	values := make([]T, 0, n)
	for i, r := range run.All() {
		if counts(r) {
			values = append(values, of(i, r))
		}
	}
	return values
}
