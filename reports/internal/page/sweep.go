package page

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

func sweepVerdict(g *plot.Grid) verdict {
	tried := text.CountOf(len(g.Points), "combination")
	if !g.HasSLO {
		return verdict{
			Tone: toneNeutral, Status: "Predicted", Headline: tried + " of settings, compared.",
			Sentences: []string{"The scenario sets no targets, so none is marked as good enough."},
		}
	}
	met := metric.PointsMet(g.Sweep)
	v := verdict{
		Tone: toneIf(met > 0), Status: "Predicted",
		Figures: keyFigures(&g.At(g.Focus).Summary, g.Goals, ", predicted"),
	}
	focus := "The one that serves the most requests in time"
	switch {
	case met > 0:
		focus = "The cheapest"
		v.Headline = fmt.Sprintf("The targets are met by %s of %s tried.", units.Count(met), tried)
		if g.CostRule != "" {
			v.Sentences = []string{"Cheapest means: " + g.CostRule + ". " + metric.Confirmed(g.Sweep)}
		}
	case metric.Unmeasured(g.Sweep):
		v.Headline = fmt.Sprintf("None of the %s tried is shown to meet the targets.", tried)
	default:
		v.Headline = fmt.Sprintf("The targets are met by none of the %s tried.", tried)
	}
	v.Flags = []commandBlock{{focus, g.Settings(g.Focus)}}
	return v
}

func sweepSection(g *plot.Grid) section {
	s := section{Title: "What if", Intro: "Each point is a prediction, made with the same random draws as every other."}
	s.addCharts(g.Charts()...)
	s.After = panels(pointsPanel(g))
	return s
}

func pointsPanel(g *plot.Grid) panel {
	const mostUnfolded = 20 // rows, which fill a screen
	metrics := overview.WorthShowing(metric.PointsOf(g.Sweep)...)
	var keys []string
	for _, a := range g.Axes {
		keys = append(keys, a.Key)
	}
	t := text.NewTable(
		slices.Concat([]string{"point"}, keys, []string{"GPUs", "an hour"}, metrics.Names(), []string{""})...)
	for i := range g.Points {
		row := []string{strconv.Itoa(i + 1)}
		for axis, value := range g.Position(i) {
			row = append(row, g.Axes[axis].Values[value])
		}
		p := &g.Points[i]
		figures := metrics.Texts(&p.Summary)
		if p.RuledOut != "" {
			clear(figures)
		}
		row = append(row, units.Count(p.GPUs), metric.Money(p.CostPerHour))
		t.Add(append(append(row, figures...), metric.Standing(p))...)
	}
	return panel{
		Title: text.CountOf(len(g.Points), "point"), Table: metric.WithoutEmptyColumns(t), Note: metrics.Note(),
		Folded: len(g.Points) > mostUnfolded,
	}
}
