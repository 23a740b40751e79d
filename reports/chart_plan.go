package reports

import (
	"fmt"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
)

// tradeOffChart returns axes over the limits that were tried, with the advised and current ones marked.
func tradeOffChart(advice *plan.Advice, title, caption string, y axis) *chart {
	c := &chart{Title: title, Caption: caption, x: axis{name: advice.Queue.Key + " (requests)"}, y: y}
	if advice.HiCache.Enable {
		c.Caption += " Every limit is shown with the advised cache."
	}
	for i, p := range advice.TradeOff {
		label := limitLabel(p.Limit)
		c.x.labels = append(c.x.labels, label)
		if p.Advised {
			c.marks = append(c.marks, chartMark{label: "advised: " + label, upright: true, at: float64(i), colour: green})
		}
		if p.Current {
			c.marks = append(c.marks, chartMark{label: "now: " + label, upright: true, at: float64(i), colour: grey})
		}
	}
	return c
}

func limitLabel(limit int) string {
	if limit == 0 {
		return "none"
	}
	return count(limit)
}

// byLimit makes a line of one figure at each limit. It is empty if the figure is always zero.
func byLimit(advice *plan.Advice, name string, ink colour, value func(plan.LimitPoint) float64) series {
	s := series{name: name, kind: dotted, colour: ink}
	for i, p := range advice.TradeOff {
		s.points = append(s.points, point{float64(i), value(p)})
	}
	if !slices.ContainsFunc(s.points, func(p point) bool { return p.y > 0 }) {
		s.points = nil
	}
	return s
}

// known turns the zero that stands for a missing time into a gap in its line.
func known(seconds float64) float64 {
	if seconds == 0 {
		return math.NaN()
	}
	return seconds
}

func limitWaitChart(advice *plan.Advice, g goals) *chart {
	c := tradeOffChart(advice, "What each limit does to TTFT",
		"A larger limit admits more requests, and each waits longer. The limit must also hold on a day of overload.",
		axis{name: "TTFT (s)"})
	overload := byLimit(advice, "p99 under sustained overload", orange, func(p plan.LimitPoint) float64 { return known(p.OverloadTTFTP99S) })
	overload.dashed = true
	c.add(byLimit(advice, "p99", blue, func(p plan.LimitPoint) float64 { return known(p.TTFTP99S) }))
	c.add(byLimit(advice, "p50", grey, func(p plan.LimitPoint) float64 { return known(p.TTFTP50S) }))
	c.add(overload)
	slowest := 0.0
	for _, p := range advice.TradeOff {
		slowest = max(slowest, p.TTFTP99S, p.OverloadTTFTP99S)
	}
	if g.ttft > 0 && slowest > 8*g.ttft {
		c.y = axis{name: "TTFT (s, logarithmic)", log: true}
	}
	c.marks = append(c.marks, g.ttftMarks(slowest)...)
	return c
}

func limitShareChart(advice *plan.Advice, g goals) *chart {
	c := tradeOffChart(advice, "What each limit does to rejections",
		"A smaller limit turns more requests away. Goodput is the share that is served within the latency targets.",
		axis{name: "share of requests (%)", reach: 100})
	c.add(byLimit(advice, "rejected", red, func(p plan.LimitPoint) float64 { return 100 * p.RejectedRate }))
	c.add(byLimit(advice, "abandoned", purple, func(p plan.LimitPoint) float64 { return 100 * p.AbandonedRate }))
	c.add(byLimit(advice, "goodput", blue, func(p plan.LimitPoint) float64 { return 100 * p.Goodput }))
	c.marks = append(c.marks, g.rejectedMarks()...)
	return c
}

// hitRateChart draws the curve in GB per server where the model's size is known, and else in tokens.
func hitRateChart(curve []plan.CurvePoint, cache plan.HiCache) *chart {
	c := &chart{
		Title: "Cache hit rate against size", Wide: true,
		Caption: "The share of prompt tokens that a prefix cache of each size would hold, and so need no prefill.",
		x:       axis{name: "cache size (tokens)"}, y: axis{name: "hit rate (%)"},
	}
	if !slices.ContainsFunc(curve, func(p plan.CurvePoint) bool { return p.HitRate > 0 }) {
		return c
	}
	perToken, size := 1.0, func(tokens float64) string { return figure(tokens) + " tokens" }
	last := curve[len(curve)-1]
	if last.HostGB > 0 {
		perToken, size = last.HostGB/float64(last.Tokens), units.GB
		c.x.name = "cache size, all ranks of one server (GB)"
	}
	markSize := func(name string, at float64, ink colour) {
		if at > 0 {
			c.marks = append(c.marks, chartMark{label: fmt.Sprintf("%s: %s", name, size(at)), upright: true, at: at, colour: ink})
		}
	}
	markSize("GPU pool", float64(cache.DeviceTokens)*perToken, grey)
	if cache.Enable {
		markSize("advised", float64(cache.Tokens)*perToken, green)
	}
	if perToken != 1 {
		markSize("memory ceiling", cache.UsableGB, red)
	}

	// A long flat tail would crowd the knee and the marks into a corner.
	end := math.Inf(1)
	if knee := slices.IndexFunc(curve, func(p plan.CurvePoint) bool { return p.HitRate >= 0.95*last.HitRate }); len(c.marks) > 0 {
		end = 2 * float64(curve[knee].Tokens) * perToken
		for _, m := range c.marks {
			end = max(end, 1.5*m.at)
		}
	}
	hits := series{name: "hit rate", kind: line, colour: blue, points: []point{{}}}
	for _, p := range curve {
		before, next := hits.points[len(hits.points)-1], point{float64(p.Tokens) * perToken, 100 * p.HitRate}
		if next.x > end {
			hits.points = append(hits.points, point{end, before.y + (next.y-before.y)*(end-before.x)/(next.x-before.x)})
			c.Caption += fmt.Sprintf(" It reaches %s at %s.", share(last.HitRate), size(float64(last.Tokens)*perToken))
			break
		}
		hits.points = append(hits.points, next)
	}
	hits.points = thinLine(hits.points, 1000)
	c.add(hits)
	return c
}
