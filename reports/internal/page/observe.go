package page

import (
	"fmt"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/observe"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// addObservation takes the replay of the observation, or nil.
func (d *document) addObservation(o *observe.Observation, replay *plot.Run) verdict {
	whole, lanes := plot.Observed(o)
	s := section{Title: "Production and its replay", After: panels(
		panel{Title: "Check", Note: metric.SelfCheckNote, Table: metric.SelfCheck(&o.Check)},
		panel{Title: "Drift", Table: metric.Drift(o.Drift)},
	)}
	s.addCharts(whole)
	s.addTimeline("The replay has its own random arrivals, so compare the levels and not the wiggles.", lanes)
	d.add(s)
	basis := section{Title: "What the two files rest on", Folded: true}
	basis.addNotes("Traffic", o.TrafficNotes)
	basis.addNotes("Server", o.ServerNotes)
	d.add(basis)
	return observedVerdict(o, replay)
}

func observedVerdict(o *observe.Observation, replay *plot.Run) verdict {
	m := &o.Measured
	lost := m.Requests - m.Outcomes.OK
	share := float64(lost) / float64(max(m.Requests, 1))
	seen := metric.Observed(o) // the range, and then its busiest stretch
	v := verdict{
		Tone: toneNeutral, Status: "Observed", Figures: observedFigures(m),
		Headline:  "Production served " + units.Share(1-share) + " of what it was sent.",
		Sentences: []string{outcomesOf(m.Requests, m.Final.Requests, m.Outcomes), seen[0]},
	}
	v.Why.say(seen[1:]...)
	if share > mostLost {
		v.Tone, v.Status = toneBad, "Observed: requests were lost"
		v.Headline = "Production turned away or lost " + units.Share(share) + " of what it was sent."
		v.Gain.say("At stake are the " + text.CountOf(lost, "attempt") + " that got no answer.")
	}
	v.Sentences = append(v.Sentences, metric.DriftVerdicts(o.Drift)...)
	matches, poor := len(o.Check.Missed) == 0, o.Deployment.Fit.Quality == deploy.PoorFit
	if replay != nil && matches && !poor {
		v.Why.say("As the replay shows it:")
		v.Why.say(diagnose(replay).causes()...)
		v.Why.say(bottlenecks[o.Check.Replay.Work.Bottleneck()])
	}
	v.Change.Commands = []commandBlock{command("For the settings, run this beside the report, with your own target",
		"spillway", "plan", "traffic.yaml", "--deployment", "deployment.yaml", "--set", "slo.ttft_p99=5s")}
	v.Gain.say("What a change would win is unknown until it is planned.")
	v.Cost.say(billOf(o.Deployment).stated("The present fleet is ")...)

	check, doubts := metric.SelfCheckVerdict(&o.Check), metric.Doubts(o)
	switch {
	case !matches:
		v.Change = answer{Sentences: []string{
			"Nothing yet. Give the server's settings with --launch or --set, or observe a steadier time.",
		}}
		v.distrust(check, doubts...)
	case poor:
		v.distrust("The model of this server cannot be trusted.", doubts...)
	default:
		v.Trust.say(append([]string{check, metric.SelfCheckNote}, doubts...)...)
	}
	return v
}

func observedFigures(m *observe.Measured) (figures []keyFigure) {
	add := func(name string, v float64, write func(float64) string) {
		if v > 0 {
			figures = append(figures, keyFigure{Name: name, Value: write(v)})
		}
	}
	add("Attempts a second", m.Throughput.Offered, text.Figure)
	add("TTFT mean", m.TTFT.Mean, text.Seconds)
	if b := m.TTFT.P99Bucket; b != nil { // a histogram knows no more than this
		figures = append(figures, keyFigure{
			Name: "TTFT p99", Value: fmt.Sprintf("%s to %s", text.Seconds(b[0]), text.Seconds(b[1])),
		})
	} else {
		add("TTFT p99", m.TTFT.P99, text.Seconds)
	}
	add("Rejected", m.RejectedRate, units.Share)
	add("Abandoned", m.AbandonedRate, units.Share)
	return figures
}
