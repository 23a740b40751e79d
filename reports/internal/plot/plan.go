package plot

import (
	"fmt"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports/internal/chart"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Plan returns the charts behind an advice: what each limit does, and the hit-rate curve.
func Plan(advice *plan.Advice, g Goals) (charts []*chart.Chart) {
	counts := plan.LimitCurve{Key: advice.Queue.Key + " (requests)", Points: advice.TradeOff}
	for _, p := range advice.TradeOff {
		counts.Values = append(counts.Values, text.Limit(p.Limit))
	}
	add := func(curve *plan.LimitCurve, each string) {
		if len(curve.Points) > 1 {
			charts = append(charts, waitByLimit(curve, each, &advice.Queue, g), sharesByLimit(curve, each, g))
		}
	}
	// Where another limit does the work, one on requests that stays as it is shows nothing.
	stays := slices.ContainsFunc(advice.TradeOff, func(p plan.LimitPoint) bool { return p.Advised && p.Current })
	if !stays || len(advice.OtherLimits) == 0 {
		add(&counts, "limit")
	}
	for i := range advice.OtherLimits {
		add(&advice.OtherLimits[i], advice.OtherLimits[i].Key)
	}
	return append(charts, hitRateBySize(advice.Curve, advice.HiCache))
}

// tradeOff returns axes over the limits that were tried, with the advised and current ones marked.
func tradeOff(curve *plan.LimitCurve, title, caption string, y chart.Axis) *chart.Chart {
	c := &chart.Chart{Title: title, Caption: caption, X: chart.Axis{Name: curve.Key, Labels: curve.Values}, Y: y}
	c.Caption += " Every limit is shown beside the other advised settings."
	for i, p := range curve.Points {
		label := curve.Values[i]
		if p.Advised {
			markAdvised(c, label, float64(i))
		}
		if p.Current {
			markX(c, "now: "+label, float64(i), chart.Grey)
		}
	}
	return c
}

func markX(c *chart.Chart, label string, at float64, ink chart.Colour) {
	c.Marks = append(c.Marks, chart.Mark{Label: label, Upright: true, At: at, Colour: ink})
}

func markAdvised(c *chart.Chart, value string, at float64) {
	c.Marks = append(c.Marks, chart.Mark{
		Label: "advised: " + value, Upright: true, At: at, Colour: chart.Green, Solid: true,
	})
}

// byLimit makes a line of one figure at each limit. It is empty if the figure is always zero.
func byLimit(curve *plan.LimitCurve, name string, ink chart.Colour, value func(plan.LimitPoint) float64) chart.Series {
	s := chart.Series{Name: name, Kind: chart.Dotted, Colour: ink}
	for i, p := range curve.Points {
		s.Points = append(s.Points, chart.At(float64(i), value(p)))
	}
	if !slices.ContainsFunc(s.Points, isAboveZero) {
		s.Points = nil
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

func waitByLimit(curve *plan.LimitCurve, each string, q *plan.Queue, g Goals) *chart.Chart {
	// On a linear axis this many times the target, the limits near the target could not be told apart.
	const logAbove = 8
	c := tradeOff(curve, "What each "+each+" does to TTFT",
		"A larger limit admits more requests, and each waits longer.", ttftAxis)
	c.Add(byLimit(curve, "p99", chart.Blue, func(p plan.LimitPoint) float64 { return known(p.TTFTP99S) }))
	c.Add(byLimit(curve, "p50", chart.Grey, func(p plan.LimitPoint) float64 { return known(p.TTFTP50S) }))
	overload := byLimit(curve, "p99 under sustained overload", chart.Orange,
		func(p plan.LimitPoint) float64 { return known(p.OverloadTTFTP99S) })
	overload.Dashed = true
	c.Add(overload)
	addBound(c, curve, q, g)

	slowest := 0.0
	for _, p := range curve.Points {
		slowest = max(slowest, p.TTFTP99S, p.OverloadTTFTP99S, p.BoundS)
	}
	if g.ttft > 0 && slowest > logAbove*g.ttft {
		c.Y = logTTFTAxis
	}
	c.Marks = append(c.Marks, g.ttftMarks(max(slowest, q.TargetS))...)
	return c
}

// addBound draws what a limit must keep under its target to hold in overload.
func addBound(c *chart.Chart, curve *plan.LimitCurve, q *plan.Queue, g Goals) {
	bound := byLimit(curve, "the bound on "+q.Target, chart.Black,
		func(p plan.LimitPoint) float64 { return known(p.BoundS) })
	if len(bound.Points) == 0 {
		return
	}
	c.Add(bound)
	c.Caption += " The bound is what 19 overloads in 20 stay under: a limit holds if that is within the target."
	if q.TargetS != g.ttft {
		label := q.Target + ": " + text.Seconds(q.TargetS)
		c.Marks = append(c.Marks, chart.Mark{Label: label, At: q.TargetS, Colour: chart.Red, Solid: true})
	}
}

func sharesByLimit(curve *plan.LimitCurve, each string, g Goals) *chart.Chart {
	c := tradeOff(curve, "What each "+each+" does to rejections",
		"A smaller limit turns more attempts away. Goodput is the share of requests served within the targets.",
		chart.Axis{Name: "share (%)", Reach: 100})
	c.Add(byLimit(curve, "rejected", chart.Red, func(p plan.LimitPoint) float64 { return 100 * p.RejectedRate }))
	c.Add(byLimit(curve, "abandoned", chart.Purple, func(p plan.LimitPoint) float64 { return 100 * p.AbandonedRate }))
	c.Add(byLimit(curve, "goodput", chart.Blue, func(p plan.LimitPoint) float64 { return 100 * p.Goodput }))
	overload := byLimit(curve, "goodput under sustained overload", chart.Orange,
		func(p plan.LimitPoint) float64 { return 100 * p.OverloadGoodput })
	overload.Dashed = true
	c.Add(overload)
	c.Marks = append(c.Marks, g.rejectedMarks()...)
	return c
}

// hitRateBySize draws the curve in GB per server where the model's size is known, and else in tokens.
func hitRateBySize(curve []plan.CurvePoint, cache plan.HiCache) *chart.Chart {
	const mostPoints = 1000
	c := &chart.Chart{
		Title: "Cache hit rate against size", Wide: true,
		Caption: "The share of prompt tokens that a prefix cache of each size would hold, and so need no prefill.",
		X:       chart.Axis{Name: "cache size (tokens)"}, Y: chart.Axis{Name: "hit rate (%)"},
	}
	if !slices.ContainsFunc(curve, func(p plan.CurvePoint) bool { return p.HitRate > 0 }) {
		return c
	}
	last := curve[len(curve)-1]
	perToken, ceiling := 1.0, 0.0
	size := func(tokens float64) string { return text.Figure(tokens) + " tokens" }
	if last.HostGB > 0 {
		perToken, ceiling, size = last.HostGB/float64(last.Tokens), cache.UsableGB, units.GB
		c.X.Name = "cache size, all ranks of one server (GB)"
	}
	mark := func(name string, at float64, ink chart.Colour) {
		if at > 0 {
			markX(c, name+": "+size(at), at, ink)
		}
	}
	mark("GPU pool", float64(cache.DeviceTokens)*perToken, chart.Grey)
	if cache.Enable {
		markAdvised(c, size(float64(cache.Tokens)*perToken), float64(cache.Tokens)*perToken)
	}
	mark("memory ceiling", ceiling, chart.Red)

	points := []chart.Point{{}}
	for _, p := range curve {
		points = append(points, chart.At(float64(p.Tokens)*perToken, 100*p.HitRate))
	}
	points, wasCut := cutAt(points, endOfInterest(points, c.Marks))
	if wasCut {
		largest := float64(last.Tokens) * perToken
		c.Caption += fmt.Sprintf(" It reaches %s at %s.", units.Share(last.HitRate), size(largest))
	}
	points = chart.ThinLine(points, mostPoints)
	c.Add(chart.Series{Name: "hit rate", Kind: chart.Line, Colour: chart.Blue, Points: points})
	return c
}

// endOfInterest lies well past the curve's knee and the marks, which a long flat tail would crowd into a corner.
func endOfInterest(curve []chart.Point, marks []chart.Mark) float64 {
	const (
		kneeShare = 0.95 // of the highest hit rate
		pastKnee  = 2
		pastMark  = 1.5
	)
	if len(marks) == 0 {
		return math.Inf(1)
	}
	highest := curve[len(curve)-1].Y
	knee := slices.IndexFunc(curve, func(p chart.Point) bool { return p.Y >= kneeShare*highest })
	end := pastKnee * curve[knee].X
	for _, m := range marks {
		end = max(end, pastMark*m.At)
	}
	return end
}

// cutAt ends a line that starts at zero where it crosses end, and reports whether it did.
func cutAt(line []chart.Point, end float64) ([]chart.Point, bool) {
	beyond := slices.IndexFunc(line, func(p chart.Point) bool { return p.X > end })
	if beyond < 0 {
		return line, false
	}
	before, next := line[beyond-1], line[beyond]
	y := before.Y + (next.Y-before.Y)*(end-before.X)/(next.X-before.X)
	return append(line[:beyond], chart.At(end, y)), true
}
