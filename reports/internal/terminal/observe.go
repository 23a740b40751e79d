package terminal

import (
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/observe"
	"github.com/spillway-llm/spillway/reports/internal/metric"
)

// Observation is whether the files can be trusted, then the traffic, the server, the check and any drift.
func Observation(o *observe.Observation) string {
	verdict := []string{metric.SelfCheckVerdict(&o.Check)}
	opening := slices.Concat(verdict, metric.Doubts(o), metric.DriftVerdicts(o.Drift))
	sentences := func(all []string) string { return paragraph(strings.Join(all, " ")) }
	parts := []string{
		sentences(opening),
		"Traffic\n" + sentences(append(metric.Observed(o), o.TrafficNotes...)),
		"Server\n" + sentences(o.ServerNotes) + Fit(&model.Fitted{Estimates: o.Estimates}),
		"Check\n" + metric.SelfCheck(&o.Check).String() + paragraph(metric.SelfCheckNote),
	}
	if len(o.Drift) > 0 {
		parts = append(parts, "Drift\n"+metric.Drift(o.Drift).String())
	}
	return strings.Join(parts, "\n")
}
