package reports

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/model/record"
)

// clock turns a run's times into the unit that suits its length. A run's charts share one.
type clock struct {
	unit   string
	length float64 // of that unit, in seconds
	end    float64 // in units
}

// lastEnd is in seconds.
func lastEnd(requests []record.Request) float64 {
	end := 0.0
	for i := range requests {
		r := &requests[i]
		end = max(end, (r.Sent + max(r.TTFT, r.E2E)).Seconds())
	}
	return end
}

func newClock(end float64) clock {
	switch {
	case end > 4*3600:
		return clock{"h", 3600, end / 3600}
	case end > 600:
		return clock{"min", 60, end / 60}
	}
	return clock{"s", 1, end}
}

func (c clock) axis(name string) axis {
	return axis{name: fmt.Sprintf("%s (%s)", name, c.unit), reach: c.end}
}

func (c clock) scale(points []point) []point {
	for i := range points {
		points[i].x /= c.length
	}
	return points
}

// collect makes a point of each attempt that ended in outcome, apart from those of the warm-up.
func collect(requests []record.Request, outcome record.Outcome, at func(int, *record.Request) point) []point {
	var points []point
	for i := range requests {
		if r := &requests[i]; r.Outcome == outcome && !r.Warmup {
			points = append(points, at(i, r))
		}
	}
	return points
}

// thinnedNote explains a cloud that was thinned, whose density then says nothing.
func thinnedNote(n, limit int) string {
	if n <= limit {
		return ""
	}
	return " Where dots crowd, one stands for many."
}

func (v *runView) queueChart() *chart {
	c := &chart{
		Title: "Queue depth and rejections", Wide: true,
		Caption: "Requests that were sent and had no first token yet. A red dot marks the depth at which one was rejected.",
		x:       v.clock.axis("time"), y: axis{name: "waiting (requests)", whole: true},
	}
	// A queue that fills and empties many times in each pixel would be drawn as a solid block.
	name, busy := "waiting", len(v.backlog.depth) > 16*v.dots
	if busy {
		name = "waiting, at its peaks"
	}
	depth := func(b backlog) []point {
		if busy && len(b.depth) > 0 {
			return v.clock.scale(b.peaks(v.dots / 6))
		}
		return v.clock.scale(thinLine(slices.Clone(b.depth), v.dots))
	}
	c.add(series{name: name, kind: area, colour: blue, points: depth(v.backlog)})
	c.add(series{name: "predicted", kind: hairline, colour: orange, points: depth(v.replayBacklog)})
	scraped := map[string][]point{}
	for _, s := range v.Run.Samples {
		scraped[s.Source] = append(scraped[s.Source], point{max(0, s.At.Seconds()), s.Queued})
	}
	inks := []colour{purple, green, grey}
	for i, source := range slices.Sorted(maps.Keys(scraped)) {
		if i == len(inks) {
			c.Caption += fmt.Sprintf(" The queues of the first %d of %d servers are shown.", i, len(scraped))
			break
		}
		name := "the server's own count"
		if len(scraped) > 1 {
			name = "queued at " + shorten(source, 40)
		}
		c.add(series{name: name, kind: line, colour: inks[i], points: v.clock.scale(thinLine(scraped[source], v.dots/2))})
	}
	rejected := collect(v.Run.Requests, record.Rejected, func(_ int, r *record.Request) point {
		// The server decided at some time between the request and its reply.
		return point{r.Sent.Seconds(), max(v.backlog.depthAt(r.Sent), v.backlog.depthAt(r.Sent+r.E2E))}
	})
	if len(rejected) == 0 {
		c.Title, c.Caption = "Queue depth", "Requests that were sent and had no first token yet. None was rejected."
	}
	c.Caption += thinnedNote(len(rejected), v.dots/4)
	c.add(series{name: fmt.Sprintf("rejected (%s)", count(len(rejected))), kind: dots, colour: red, points: v.clock.scale(thin(rejected, v.dots/4))})
	return c
}

// oneBurst reports whether all was sent at the start, so that send times would draw one upright stripe.
func (v *runView) oneBurst() bool {
	start := v.clock.end * v.clock.length / 20
	return !slices.ContainsFunc(v.Run.Requests, func(r record.Request) bool { return r.Sent.Seconds() >= start })
}

func (v *runView) outcomeChart() *chart {
	c := &chart{Title: "Outcomes", Caption: "How the attempts ended, by when they were sent.", x: v.clock.axis("sent at")}
	if v.clock.end == 0 {
		return c
	}
	at := func(_ int, r *record.Request) point { return point{x: r.Sent.Seconds()} }
	if v.oneBurst() {
		c.Caption, c.x = "How the attempts ended, and when.", v.clock.axis("ended at")
		at = func(_ int, r *record.Request) point { return point{x: (r.Sent + max(r.TTFT, r.E2E)).Seconds()} }
	}
	width := roundStep(v.clock.end / 60)
	c.y = axis{name: fmt.Sprintf("attempts per %s %s", figure(width), v.clock.unit), whole: true}
	bins := int(math.Ceil(v.clock.end / width))
	inks := []colour{record.OK: blue, record.Rejected: red, record.Abandoned: purple, record.Failed: grey}
	for outcome := record.OK; outcome <= record.Failed; outcome++ {
		sent := collect(v.Run.Requests, outcome, at)
		if len(sent) == 0 {
			continue
		}
		counts := make([]point, bins)
		for i := range counts {
			counts[i].x = (float64(i) + 0.5) * width
		}
		for _, p := range v.clock.scale(sent) {
			counts[bin(p.x, 0, float64(bins)*width, bins)].y++
		}
		name := fmt.Sprintf("%s (%s)", outcome, count(len(sent)))
		c.add(series{name: name, kind: bars, colour: inks[outcome], points: counts})
	}
	return c
}

// waitChart plots each attempt's wait against x, with the replay's beside it.
func (v *runView) waitChart(c *chart, x func(backlog, int, *record.Request) float64) *chart {
	cloud := func(requests []record.Request, b backlog, outcome record.Outcome) []point {
		return collect(requests, outcome, func(i int, r *record.Request) point {
			return point{x(b, i, r), waited(r).Seconds()}
		})
	}
	served := cloud(v.Run.Requests, v.backlog, record.OK)
	c.y, c.marks = axis{name: "TTFT (s)"}, v.goals.ttftMarks(v.summary.TTFT.Max)
	c.Caption += thinnedNote(len(served), v.dots)
	if v.replay != nil {
		c.add(series{name: "predicted", kind: halos, colour: orange, points: thin(cloud(v.replay.Requests, v.replayBacklog, record.OK), v.dots)})
	}
	c.add(series{name: v.kind(), kind: dots, colour: blue, points: thin(served, v.dots)})
	if len(served) > 4*v.dots {
		// Thinning makes the tail look as common as the bulk. These lines say where the bulk is.
		c.add(series{name: "p50", kind: line, colour: black, points: byColumn(served, 24, 50)})
		c.add(series{name: "p99", kind: line, colour: black, dashed: true, points: byColumn(served, 24, 99)})
	}
	gaveUp := cloud(v.Run.Requests, v.backlog, record.Abandoned)
	c.add(series{name: "abandoned after this wait", kind: dots, colour: purple, points: thin(gaveUp, v.dots/2)})
	return c
}

func (v *runView) ttftByTimeChart() *chart {
	c := &chart{Title: "TTFT against time", Caption: "One dot for each request, at the time it was sent.", x: v.clock.axis("sent at")}
	at := func(_ backlog, _ int, r *record.Request) float64 { return r.Sent.Seconds() / v.clock.length }

	if v.oneBurst() {
		c.Caption, c.x = "One dot for each request, at the time its wait ended.", v.clock.axis("first token at")
		at = func(_ backlog, _ int, r *record.Request) float64 {
			return (r.Sent + waited(r)).Seconds() / v.clock.length
		}
	}
	return v.waitChart(c, at)
}

func (v *runView) ttftByPositionChart() *chart {
	c := &chart{
		Title:   "TTFT against queue position",
		Caption: "The slope is what one more place in the queue costs.",
		x:       axis{name: "queue position (requests ahead of it)", whole: true},
	}
	if !slices.ContainsFunc(v.backlog.position, func(n int) bool { return n > 0 }) {
		return c
	}
	return v.waitChart(c, func(b backlog, i int, _ *record.Request) float64 { return float64(b.position[i]) })
}
