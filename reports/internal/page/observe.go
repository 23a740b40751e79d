package page

import (
	"slices"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/observe"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
)

func (d *document) addObservation(o *observe.Observation) {
	trusted := len(o.Check.Missed) == 0 && o.Deployment.Fit.Quality != deploy.PoorFit
	d.Verdicts = append(d.Verdicts, verdict{
		Tone: toneIf(trusted), Status: "Observed", Headline: metric.SelfCheckVerdict(&o.Check),
		Sentences: slices.Concat(metric.Doubts(o), metric.DriftVerdicts(o.Drift), metric.Observed(o)),
	})
	s := section{Title: "Production and its replay", Before: panels(
		panel{Title: "Check", Note: metric.SelfCheckNote, Table: metric.SelfCheck(&o.Check)},
		panel{Title: "Drift", Table: metric.Drift(o.Drift)},
	)}
	s.addNotes("Traffic", o.TrafficNotes)
	s.addNotes("Server", o.ServerNotes)
	s.addCharts(plot.Observed(o)...)
	d.add(s)
}
