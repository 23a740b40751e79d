package plot

import (
	"context"
	"fmt"
	"maps"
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
}

// A run is drawn as one burst if all was sent within the first of this many parts of it.
const burstParts = 20

func newTimeline(ctx context.Context, run *Run) (*timeline, error) {
	t := &timeline{run: run, clock: newClock(run.Run, run.replayed()), queue: run.backlog()}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t.replay = new(newBacklog(run.replayed()))
	var lastSent time.Duration
	for _, r := range run.All() {
		lastSent = max(lastSent, r.Sent)
	}
	t.oneBurst = t.clock.read(lastSent) < t.clock.end/burstParts
	return t, nil
}

// thinnedNote explains a cloud that was thinned, whose density then says nothing.
func thinnedNote(n, limit int) string {
	if n <= limit {
		return ""
	}
	return " Where dots crowd, one stands for many."
}

func (t *timeline) queueDepth() *chart.Chart {
	const waiting = "Requests that were sent and had no first token yet."
	c := &chart.Chart{
		Title: "Queue depth", Caption: waiting + " None was rejected.", Wide: true,
		X: t.clock.axis("time"), Y: chart.Axis{Name: "waiting (requests)", Whole: true},
	}
	rejected := collect(t.run.Run, record.Rejected, func(_ int, r *record.Request) chart.Point {
		// The server decided at some time between the request and its reply.
		return chart.At(r.Sent.Seconds(), max(t.queue.depthAt(r.Sent), t.queue.depthAt(r.Sent+r.E2E)))
	})
	if len(rejected) > 0 {
		c.Title += " and rejections"
		c.Caption = waiting + " A red dot marks the depth at which one was rejected."
	}
	t.addDepths(c)
	t.addScrapedQueues(c)
	mostDots := t.run.Dots / 4 // they lie along one line, which fewer fill
	c.Caption += thinnedNote(len(rejected), mostDots)
	c.Add(chart.Series{
		Name: fmt.Sprintf("rejected (%s)", units.Count(len(rejected))), Kind: chart.Dots, Colour: chart.Red,
		Points: t.clock.scale(chart.Thin(rejected, mostDots)),
	})
	return c
}

// addDepths draws the queue of the run and of its replay. One that fills and empties many times in each pixel would be
// a solid block, so then only the peaks are drawn, a few pixels apart.
func (t *timeline) addDepths(c *chart.Chart) {
	const busyStepsPerDot, dotsPerPeak = 8, 6
	busy := len(t.queue.depth) > busyStepsPerDot*t.run.Dots
	depth := func(b *backlog) []chart.Point {
		if busy && len(b.depth) > 0 {
			return t.clock.scale(b.peaks(t.run.Dots / dotsPerPeak))
		}
		return t.clock.scale(chart.ThinLine(b.strokes(), t.run.Dots))
	}
	name := "waiting"
	if busy {
		name = "waiting, at its peaks"
	}
	c.Add(chart.Series{Name: name, Kind: chart.Area, Colour: chart.Blue, Points: depth(t.queue)})
	c.Add(chart.Series{Name: "predicted", Kind: chart.Hairline, Colour: chart.Orange, Points: depth(t.replay)})
}

// addScrapedQueues draws the servers' own counts, for as many as there are colours left.
func (t *timeline) addScrapedQueues(c *chart.Chart) {
	const longestSource = 40
	inks := []chart.Colour{chart.Purple, chart.Green, chart.Grey}
	scraped := map[string][]chart.Point{}
	for _, s := range t.run.Samples {
		scraped[s.Source] = append(scraped[s.Source], chart.At(max(0, s.At.Seconds()), s.Queued))
	}
	sources := slices.Sorted(maps.Keys(scraped))
	if len(sources) > len(inks) {
		c.Caption += fmt.Sprintf(" The queues of the first %d of %d servers are shown.", len(inks), len(sources))
		sources = sources[:len(inks)]
	}
	for i, source := range sources {
		name := "the server's own count"
		if len(sources) > 1 {
			name = "queued at " + text.Shorten(source, longestSource)
		}
		points := t.clock.scale(chart.ThinLine(scraped[source], t.run.Dots/2))
		c.Add(chart.Series{Name: name, Kind: chart.Line, Colour: inks[i], Points: points})
	}
}

var outcomeInks = [...]chart.Colour{
	record.OK: chart.Blue, record.Rejected: chart.Red, record.Abandoned: chart.Purple, record.Failed: chart.Grey,
}

func (t *timeline) outcomes() *chart.Chart {
	const mostBars = 60
	c := &chart.Chart{Title: "Outcomes"}
	if t.clock.end == 0 {
		return c
	}
	c.Caption, c.X = "How the attempts ended, by when they were sent.", t.clock.axis("sent at")
	when := func(_ int, r *record.Request) time.Duration { return r.Sent }
	if t.oneBurst {
		c.Caption, c.X = "How the attempts ended, and when.", t.clock.axis("ended at")
		when = func(_ int, r *record.Request) time.Duration { return ended(r) }
	}
	width := chart.RoundStep(t.clock.end / mostBars)
	c.Y = chart.Axis{Name: fmt.Sprintf("attempts per %s %s", text.Figure(width), t.clock.unit), Whole: true}
	for outcome := record.OK; outcome <= record.Failed; outcome++ {
		if times := collect(t.run.Run, outcome, when); len(times) > 0 {
			c.Add(chart.Series{
				Name: fmt.Sprintf("%s (%s)", outcome, units.Count(len(times))),
				Kind: chart.Bars, Colour: outcomeInks[outcome], Points: t.histogram(times, width),
			})
		}
	}
	return c
}

// histogram counts times in bars of a width, which is in the clock's unit.
func (t *timeline) histogram(times []time.Duration, width float64) []chart.Point {
	bars := make([]chart.Point, int(math.Ceil(t.clock.end/width)))
	for i := range bars {
		bars[i].X = (float64(i) + 0.5) * width
	}
	for _, at := range times {
		bars[chart.Bin(t.clock.read(at), 0, float64(len(bars))*width, len(bars))].Y++
	}
	return bars
}

func (t *timeline) ttftByTime() *chart.Chart {
	c := &chart.Chart{Title: "TTFT against time"}
	if t.oneBurst {
		c.Caption, c.X = "One dot for each request, at the time its wait ended.", t.clock.axis("first token at")
		t.addWaits(c, func(r *record.Request, _ int32) float64 { return t.clock.read(r.Sent + waited(r)) })
	} else {
		c.Caption, c.X = "One dot for each request, at the time it was sent.", t.clock.axis("sent at")
		t.addWaits(c, func(r *record.Request, _ int32) float64 { return t.clock.read(r.Sent) })
	}
	return c
}

func (t *timeline) ttftByPosition() *chart.Chart {
	c := &chart.Chart{
		Title:   "TTFT against queue position",
		Caption: "The slope is what one more place in the queue costs.",
		X:       chart.Axis{Name: "queue position (requests ahead of it)", Whole: true},
	}
	if anyQueued := slices.Max(t.queue.position) > 0; anyQueued {
		t.addWaits(c, func(_ *record.Request, position int32) float64 { return float64(position) })
	}
	return c
}

// addWaits plots each attempt's wait against x, with the replay's beside it.
func (t *timeline) addWaits(c *chart.Chart, x func(r *record.Request, position int32) float64) {
	cloud := func(b *backlog, outcome record.Outcome) []chart.Point {
		return collect(b.run, outcome, func(i int, r *record.Request) chart.Point {
			return chart.At(x(r, b.position[i]), waited(r).Seconds())
		})
	}
	dots := t.run.Dots
	served := cloud(t.queue, record.OK)
	c.Y, c.Marks = ttftAxis, t.run.Goals.ttftMarks(t.run.Summary.TTFT.Max)
	c.Caption += thinnedNote(len(served), dots)

	predicted := chart.Thin(cloud(t.replay, record.OK), dots)
	c.Add(chart.Series{Name: "predicted", Kind: chart.Halos, Colour: chart.Orange, Points: predicted})
	c.Add(chart.Series{Name: t.run.Origin(), Kind: chart.Dots, Colour: chart.Blue, Points: chart.Thin(served, dots)})
	if mostAreHidden := len(served) > 4*dots; mostAreHidden {
		addBulk(c, served)
	}
	gaveUp := chart.Thin(cloud(t.queue, record.Abandoned), dots/2)
	c.Add(chart.Series{Name: "abandoned after this wait", Kind: chart.Dots, Colour: chart.Purple, Points: gaveUp})
}

// addBulk says where most points lie, since thinning makes the tail look as common as they are.
func addBulk(c *chart.Chart, points []chart.Point) {
	const columns = 24
	p50, p99 := chart.ByColumn(points, columns, 50), chart.ByColumn(points, columns, 99)
	c.Add(chart.Series{Name: "p50", Kind: chart.Line, Colour: chart.Black, Points: p50})
	c.Add(chart.Series{Name: "p99", Kind: chart.Line, Colour: chart.Black, Dashed: true, Points: p99})
}
