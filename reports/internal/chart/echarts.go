package chart

import (
	"math"
	"strconv"

	"github.com/go-echarts/go-echarts/v2/charts"
	"github.com/go-echarts/go-echarts/v2/opts"

	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Option is the chart as ECharts takes it. The page holds it as JSON data and never as code, and
// its charts.js adds what only a browser knows: the theme's colours, tooltips and zooming.
func (c *Chart) Option() map[string]any {
	plot := charts.NewLine()
	plot.SetGlobalOptions(
		charts.WithAnimation(false),
		charts.WithLegendOpts(opts.Legend{Show: opts.Bool(false)}),
		charts.WithGridOpts(opts.Grid{
			Left: strconv.Itoa(c.marginLeft()), Right: strconv.Itoa(marginRight),
			Top: strconv.Itoa(c.frame().top), Bottom: strconv.Itoa(c.frame().bottom),
		}),
		charts.WithXAxisOpts(c.xAxisOption()),
		charts.WithYAxisOpts(c.yAxisOption()),
	)
	for _, s := range c.Series {
		plot.MultiSeries = append(plot.MultiSeries, c.seriesOption(&s))
	}
	if len(c.Marks)+len(c.Bands) > 0 {
		plot.MultiSeries = append(plot.MultiSeries, c.marksOption())
	}
	return plot.JSON()
}

// variable names the colour for charts.js, which looks it up in the style sheet.
func (c Colour) variable() string { return "--" + c.Name }

// scale returns the axis's type, its categories, and its ends.
func (a *Axis) scale() (kind string, data, low, high any) {
	switch {
	case a.Labels != nil:
		labels := make([]string, len(a.ticks))
		for i, tick := range a.ticks {
			labels[i] = a.label(tick)
		}
		return "category", labels, nil, nil
	case a.Log:
		return "log", nil, a.min, a.max
	}
	return "value", nil, a.min, a.max
}

func (c *Chart) xAxisOption() opts.XAxis {
	name, _ := c.names()
	x := opts.XAxis{
		Name: text.Plain(name), NameLocation: "middle", NameGap: 28, SplitNumber: len(c.X.ticks) - 1,
		AxisLabel: &opts.AxisLabel{Color: "--muted", HideOverlap: opts.Bool(true)},
		AxisLine:  &opts.AxisLine{Show: opts.Bool(false)},
		AxisTick:  &opts.AxisTick{Show: opts.Bool(false)},
		SplitLine: &opts.SplitLine{Show: opts.Bool(false)},
	}
	x.Type, x.Data, x.Min, x.Max = c.X.scale()
	if c.X.Labels != nil {
		x.AxisLabel.ShowMaxLabel = opts.Bool(true)
	}
	return x
}

func (c *Chart) yAxisOption() opts.YAxis {
	_, name := c.names()
	y := opts.YAxis{
		Name: text.Plain(name), NameGap: 14, SplitNumber: len(c.Y.ticks) - 1,
		AxisLabel: &opts.AxisLabel{Color: "--muted"},
		AxisLine:  &opts.AxisLine{Show: opts.Bool(false)},
		SplitLine: &opts.SplitLine{Show: opts.Bool(c.Y.Labels == nil), LineStyle: &opts.LineStyle{Color: "--rule"}},
	}
	y.Type, y.Data, y.Min, y.Max = c.Y.scale()
	return y
}

func (c *Chart) seriesOption(s *Series) charts.SingleSeries {
	option := charts.SingleSeries{
		Name: text.Plain(s.Name), Type: "line", Data: s.data(),
		Symbol: "circle", SymbolSize: c.dotSize(s), ShowSymbol: opts.Bool(s.Kind == Dotted),
		ItemStyle: &opts.ItemStyle{Color: s.Colour.variable()},
		LineStyle: &opts.LineStyle{Width: lineStroke},
	}
	if s.Dashed {
		option.LineStyle.Type = "dashed"
	}
	switch s.Kind {
	case Dots, Halos:
		option.Type = "scatter"
		option.ItemStyle.Opacity = opts.Float(s.dotOpacity())
	case Hairline:
		option.LineStyle.Width = thinStroke
	case Area:
		option.LineStyle.Width = thinStroke
		option.AreaStyle = &opts.AreaStyle{Opacity: opts.Float(areaOpacity)}
	case Bars:
		option.Type, option.Stack, option.BarCategoryGap = "bar", "all", "16%"
		option.Encode = &opts.Encode{X: 1, Y: 0}
	case Whiskers:
		option.LineStyle = &opts.LineStyle{Width: whiskerStroke, Opacity: opts.Float(0.25)}
	case Line, Dotted:
	}
	return option
}

// data returns the points as pairs, with nil where a line breaks.
func (s *Series) data() (pairs [][2]any) {
	const valueDigits = 4 // as many as a tooltip shows
	add := func(x, y any) {
		if s.Kind == Bars { // between two numeric axes, ECharts stacks whichever value comes first
			x, y = y, x
		}
		pairs = append(pairs, [2]any{x, y})
	}
	for i, p := range s.Points {
		x := text.Significant(p.X, placeDigits)
		if math.IsNaN(p.Y) || math.IsInf(p.Y, 0) {
			add(x, nil)
			continue
		}
		add(x, text.Significant(p.Y, valueDigits))
		if endsWhisker := s.Kind == Whiskers && i%2 == 1; endsWhisker {
			add(x, nil)
		}
	}
	return pairs
}

// marksOption gives the marks and the bands a series of their own, so that hiding another leaves them in place.
func (c *Chart) marksOption() charts.SingleSeries {
	bare := opts.MarkLineStyle{Symbol: []string{"none", "none"}, Label: &opts.Label{Show: opts.Bool(false)}}
	lines := &opts.MarkLines{MarkLineStyle: bare}
	for _, m := range c.Marks {
		// go-echarts has no type for a line that carries its own colour.
		style := opts.LineStyle{Color: m.Colour.variable(), Width: markStroke}
		if m.Solid {
			style.Type = "solid"
		}
		item := map[string]any{"lineStyle": style}
		if m.Upright {
			item["xAxis"] = m.At
		} else {
			item["yAxis"] = m.At
		}
		lines.Data = append(lines.Data, item)
	}
	areas := &opts.MarkAreas{MarkAreaStyle: opts.MarkAreaStyle{
		ItemStyle: &opts.ItemStyle{Color: Red.variable(), Opacity: opts.Float(bandOpacity)},
	}}
	for _, b := range c.Bands {
		areas.Data = append(areas.Data, []map[string]float64{{"xAxis": b.From}, {"xAxis": b.To}})
	}
	return charts.SingleSeries{Type: "line", MarkLines: lines, MarkAreas: areas}
}
