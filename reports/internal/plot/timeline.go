package plot

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// timeline draws a run that has send times, and its replay if there is one.
type timeline struct {
	run           *Run
	clock         clock
	queue, replay *backlog
	// oneBurst says that all was sent at the start, so that send times would draw one upright stripe.
	oneBurst bool

	width time.Duration // of a bin
	bins  []bin
}

// A run is drawn as one burst if all was sent within the first of this many parts of it.
const burstParts = 20

func newTimeline(run *Run) *timeline {
	t := &timeline{run: run, clock: newClock(run.Run, run.replayed()), queue: run.backlog()}
	t.replay = new(newBacklog(run.replayed()))
	var lastSent time.Duration
	for _, r := range run.All() {
		lastSent = max(lastSent, r.Sent)
	}
	t.oneBurst = t.clock.read(lastSent) < t.clock.end/burstParts
	t.fillBins()
	return t
}

// placeOf is when an attempt's result is drawn.
func (t *timeline) placeOf(r *record.Request) time.Duration {
	if t.oneBurst {
		return r.Sent + waited(r)
	}
	return r.Sent
}

// Timeline returns the run's lanes, and how to read them. It gives up between two of them once ctx is done.
func (r *Run) Timeline(ctx context.Context) (lanes []*chart.Chart, caption string, err error) {
	if !r.timed() || r.timeline().clock.end == 0 {
		return nil, "", nil
	}
	t := r.timeline()
	bands := t.broken()
	var lacking []string
	for _, draw := range []func() *chart.Chart{
		t.arrivals, t.queueDepth, t.running, t.kvUse, t.hitRate, t.ttftByTime, t.ttftSplit, t.losses,
	} {
		if err := ctx.Err(); err != nil {
			return nil, "", err
		}
		lane := draw()
		if lane.Bands = bands; lane.Empty() {
			lacking = append(lacking, lane.Title)
		}
		lanes = append(lanes, lane)
	}
	return lanes, t.caption(len(bands) > 0, lacking), nil
}

func (t *timeline) caption(banded bool, lacking []string) string {
	words := "Each request's result is drawn at the time it was sent."
	if t.oneBurst {
		words = "All was sent at once, so each request's result is drawn when its wait ended."
	}
	switch {
	case banded && t.run.Verdict.Missed():
		words += " Red shading marks the stretches that broke the SLO."
	case banded:
		words += " Red shading marks the stretches that would break the SLO on their own; the whole run does not."
	}
	if t.run.Kind != record.Predicted {
		words += " The split of TTFT is an estimate from the requests that had none ahead of them, " +
			"and counts loading from the cache as prefill."
	}
	if len(lacking) > 0 {
		words += " There is nothing to draw for " + text.List(lacking) + "."
	}
	return words
}

func (t *timeline) lane(title, unit string) *chart.Chart { return t.clock.lane(title, unit) }

// perBin makes a point at the middle of each bin.
func (t *timeline) perBin(of func(*bin) float64) []chart.Point {
	points := make([]chart.Point, len(t.bins))
	for i := range t.bins {
		points[i] = chart.At(t.clock.read(t.width)*(float64(i)+0.5), of(&t.bins[i]))
	}
	return points
}

func (t *timeline) arrivals() *chart.Chart {
	c := t.lane("Arrivals", "attempts a second")
	sent := t.perBin(func(b *bin) float64 { return float64(b.sent) / t.width.Seconds() })
	started := t.perBin(func(b *bin) float64 { return float64(b.started) / t.width.Seconds() })
	c.Add(chart.Series{Name: "sent", Kind: chart.Bars, Colour: chart.Blue, Points: sent})
	c.Add(chart.Series{Name: "first tokens", Kind: chart.Line, Colour: chart.Black, Points: started})
	return c
}

func (t *timeline) hitRate() *chart.Chart {
	c := t.lane("Hit rate", "% of prompt tokens")
	c.Y.Reach = 100
	rates := t.perBin(func(b *bin) float64 { return 100 * float64(b.cached) / float64(b.prompt) }) // NaN for none
	rates = slices.DeleteFunc(rates, func(p chart.Point) bool { return math.IsNaN(p.Y) })
	if t.run.Summary.HitRate > 0 {
		c.Add(chart.Series{Name: t.run.Origin(), Kind: chart.Area, Colour: chart.Blue, Points: rates})
	}
	return c
}

var lossInks = [...]chart.Colour{record.Rejected: chart.Red, record.Abandoned: chart.Purple, record.Failed: chart.Grey}

func (t *timeline) losses() *chart.Chart {
	c := t.lane("Rejections", "and other losses, in each "+units.Duration(t.width))
	c.Y.Whole = true
	for outcome := record.Rejected; outcome <= record.Failed; outcome++ {
		total := 0
		bars := t.perBin(func(b *bin) float64 {
			total += b.outcomes[outcome]
			return float64(b.outcomes[outcome])
		})
		if name := fmt.Sprintf("%s (%s)", outcome, units.Count(total)); total > 0 {
			c.Add(chart.Series{Name: name, Kind: chart.Bars, Colour: lossInks[outcome], Points: bars})
		}
	}
	return c
}
