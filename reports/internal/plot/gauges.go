package plot

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

func (t *timeline) queueDepth() *chart.Chart {
	c := t.lane("Queue depth", "requests without a first token")
	c.Y.Whole = true
	t.addDepths(c)
	t.addScraped(c, func(s record.Sample) float64 { return s.Queued })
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

// running counts the replies under way, as a mean over each bin.
func (t *timeline) running() *chart.Chart {
	c := t.lane("Running", "requests between first token and last")
	replies := t.perBin(func(b *bin) float64 { return b.replying / t.width.Seconds() })
	if slices.ContainsFunc(replies, isAboveZero) {
		c.Add(chart.Series{Name: t.run.Origin(), Kind: chart.Area, Colour: chart.Blue, Points: replies})
	}
	t.addScraped(c, func(s record.Sample) float64 { return s.Running })
	return c
}

func (t *timeline) kvUse() *chart.Chart {
	c := t.lane("KV use", "% of the pool")
	c.Y.Reach = 100
	use := func(s record.Sample) float64 { return 100 * s.KVUsage }
	t.addScraped(c, use)
	own := chart.Series{Name: "predicted", Kind: chart.Hairline, Colour: chart.Orange}
	samples := t.run.replayed().Samples
	if t.run.Kind == record.Predicted {
		own.Kind, own.Colour, samples = chart.Area, chart.Blue, t.run.Samples
	}
	if own.Points = t.gauge(samples, use); slices.ContainsFunc(own.Points, isAboveZero) {
		c.Add(own)
	}
	return c
}

// addScraped draws the servers' own figures, for as many as there are colours left. One that is always 0 was not
// reported.
func (t *timeline) addScraped(c *chart.Chart, of func(record.Sample) float64) {
	const longestSource = 40
	if t.run.Kind == record.Predicted {
		return
	}
	inks := []chart.Colour{chart.Purple, chart.Green, chart.Grey}
	scraped := map[string][]record.Sample{}
	for _, s := range t.run.Samples {
		scraped[s.Source] = append(scraped[s.Source], s)
	}
	sources := slices.Sorted(maps.Keys(scraped))
	for i, source := range sources[:min(len(sources), len(inks))] {
		s := chart.Series{Name: "as the server reports it", Kind: chart.Line, Colour: inks[i]}
		if len(sources) > 1 {
			s.Name = fmt.Sprintf("%s (%d of %d)", text.Shorten(source, longestSource), i+1, len(sources))
		}
		if s.Points = t.gauge(scraped[source], of); slices.ContainsFunc(s.Points, isAboveZero) {
			c.Add(s)
		}
	}
}

func (t *timeline) gauge(samples []record.Sample, of func(record.Sample) float64) (points []chart.Point) {
	for _, s := range samples {
		if at := t.clock.read(max(0, s.At)); at <= t.clock.end {
			points = append(points, chart.At(at, of(s)))
		}
	}
	return chart.ThinLine(points, t.run.Dots/3)
}
