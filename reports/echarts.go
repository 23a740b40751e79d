package reports

import (
	"math"
	"strconv"

	"github.com/go-echarts/go-echarts/v2/charts"
	"github.com/go-echarts/go-echarts/v2/opts"
)

// Option is the chart as ECharts takes it. The page holds it as JSON data and never as code, and
// assets/charts.js adds what only a browser knows: the theme's colours, tooltips and zooming.
func (c *chart) Option() map[string]any {
	plot := charts.NewLine()
	plot.SetGlobalOptions(
		charts.WithAnimation(false),
		charts.WithLegendOpts(opts.Legend{Show: opts.Bool(false)}),
		charts.WithGridOpts(opts.Grid{
			Left: strconv.Itoa(c.marginLeft()), Right: strconv.Itoa(marginRight),
			Top: strconv.Itoa(marginTop), Bottom: strconv.Itoa(marginBottom),
		}),
		charts.WithXAxisOpts(c.xAxisOption()),
		charts.WithYAxisOpts(c.yAxisOption()),
	)
	for _, s := range c.series {
		plot.MultiSeries = append(plot.MultiSeries, c.seriesOption(&s))
	}
	if len(c.cells) > 0 {
		plot.MultiSeries = append(plot.MultiSeries, c.cellsOption())
		plot.SetGlobalOptions(charts.WithVisualMapOpts(opts.VisualMap{
			Type: "continuous", Show: opts.Bool(false), Dimension: "2",
			Range: []float32{0, float32(len(shades) - 1)}, Max: float32(len(shades) - 1),
			InRange: &opts.VisualMapInRange{Color: shades},
		}))
	}
	if len(c.marks) > 0 {
		plot.MultiSeries = append(plot.MultiSeries, c.marksOption())
	}
	return plot.JSON()
}

func (c colour) variable() string { return "--" + c.name }

// scale returns the axis's type, its categories, and its ends.
func (a *axis) scale() (kind string, data, low, high any) {
	switch {
	case a.labels != nil:
		labels := make([]string, len(a.ticks))
		for i, tick := range a.ticks {
			labels[i] = a.label(tick)
		}
		return "category", labels, nil, nil
	case a.log:
		return "log", nil, a.min, a.max
	}
	return "value", nil, a.min, a.max
}

func (c *chart) xAxisOption() opts.XAxis {
	x := opts.XAxis{
		Name: Plain(c.x.name), NameLocation: "middle", NameGap: 28, SplitNumber: len(c.x.ticks) - 1,
		AxisLabel: &opts.AxisLabel{Color: "--muted", HideOverlap: opts.Bool(true)},
		AxisLine:  &opts.AxisLine{Show: opts.Bool(false)},
		AxisTick:  &opts.AxisTick{Show: opts.Bool(false)},
		SplitLine: &opts.SplitLine{Show: opts.Bool(false)},
	}
	x.Type, x.Data, x.Min, x.Max = c.x.scale()
	if c.x.labels != nil {
		x.AxisLabel.ShowMaxLabel = opts.Bool(true)
	}
	return x
}

func (c *chart) yAxisOption() opts.YAxis {
	y := opts.YAxis{
		Name: Plain(c.y.name), NameGap: 14, SplitNumber: len(c.y.ticks) - 1,
		AxisLabel: &opts.AxisLabel{Color: "--muted"},
		AxisLine:  &opts.AxisLine{Show: opts.Bool(false)},
		SplitLine: &opts.SplitLine{Show: opts.Bool(c.y.labels == nil), LineStyle: &opts.LineStyle{Color: "--rule"}},
	}
	y.Type, y.Data, y.Min, y.Max = c.y.scale()
	return y
}

func (c *chart) seriesOption(s *series) charts.SingleSeries {
	var data [][2]any
	for i, p := range s.points {
		x := significant(p.x, 6)
		if math.IsNaN(p.y) || math.IsInf(p.y, 0) {
			data = append(data, [2]any{x, nil})
			continue
		}
		data = append(data, [2]any{x, significant(p.y, 4)})
		if s.kind == whiskers && i%2 == 1 {
			data = append(data, [2]any{x, nil})
		}
	}
	option := charts.SingleSeries{
		Name: Plain(s.name), Type: "line", Data: data,
		Symbol: "circle", SymbolSize: c.dotSize(s), ShowSymbol: opts.Bool(s.kind == dotted),
		ItemStyle: &opts.ItemStyle{Color: s.colour.variable()},
		LineStyle: &opts.LineStyle{Width: 2},
	}
	if s.dashed {
		option.LineStyle.Type = "dashed"
	}
	switch s.kind {
	case dots, halos:
		option.Type, option.ItemStyle.Opacity = "scatter", opts.Float(s.dotOpacity())
	case hairline:
		option.LineStyle.Width = 1
	case area:
		option.LineStyle.Width = 1
		option.AreaStyle = &opts.AreaStyle{Opacity: opts.Float(0.18)}
	case bars:
		option.Type, option.Stack, option.BarCategoryGap = "bar", "all", "16%"
		// Between two numeric axes, ECharts stacks whichever value comes first.
		option.Encode = &opts.Encode{X: 1, Y: 0}
		for i, pair := range data {
			data[i] = [2]any{pair[1], pair[0]}
		}
	case whiskers:
		option.LineStyle = &opts.LineStyle{Width: 24, Opacity: opts.Float(0.25)}
	case line, dotted:
	}
	return option
}

func (c *chart) cellsOption() charts.SingleSeries {
	type item struct {
		opts.HeatMapData
		ItemStyle *opts.ItemStyle `json:"itemStyle,omitempty"`
	}
	var data, outlined []item // outlined last, so that no neighbour covers them
	for _, square := range c.cells {
		datum := opts.HeatMapData{Name: Plain(square.hint), Value: []any{square.x, square.y, square.shade, square.label}}
		if square.outlined {
			outlined = append(outlined, item{datum, &opts.ItemStyle{BorderColor: cellInk, BorderWidth: 3}})
		} else {
			data = append(data, item{HeatMapData: datum})
		}
	}
	return charts.SingleSeries{
		Type: "heatmap", Data: append(data, outlined...),
		Label:     &opts.Label{Show: opts.Bool(c.showsCellLabels()), Color: cellInk},
		ItemStyle: &opts.ItemStyle{BorderColor: "--card", BorderWidth: 1},
	}
}

// marksOption gives the marks a series of their own, so that hiding another leaves them in place.
func (c *chart) marksOption() charts.SingleSeries {
	lines := &opts.MarkLines{MarkLineStyle: opts.MarkLineStyle{Symbol: []string{"none", "none"}, Label: &opts.Label{Show: opts.Bool(false)}}}
	for _, m := range c.marks {
		// go-echarts has no type for a line that carries its own colour.
		item := map[string]any{"lineStyle": opts.LineStyle{Color: m.colour.variable(), Width: 1.5}}
		if m.upright {
			item["xAxis"] = m.at
		} else {
			item["yAxis"] = m.at
		}
		lines.Data = append(lines.Data, item)
	}
	return charts.SingleSeries{Type: "line", MarkLines: lines}
}
