package page

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// sweeper words the points of a sweep.
type sweeper struct {
	*plot.Grid
	given *model.Deployment // may be nil
	met   int
	// overall is said at every point, and trust too.
	overall string
	trust   []string
}

func (d *document) addSweep(sweep *plan.Sweep, given *model.Deployment, goals plot.Goals) verdict {
	s := sweeper{Grid: plot.NewGrid(sweep, goals), given: given, met: metric.PointsMet(sweep)}
	s.overall = s.standing()
	s.trust = append([]string{basisOf(given)}, assumptions(sweep.Warnings, warn.PoorFit, warn.EstimatedHardware)...)

	priced := slices.ContainsFunc(sweep.Points, func(p plan.Point) bool { return p.CostPerHour != nil })
	figures := figuresFor(priced, metric.PointsOf(sweep))
	w := &whatIf{Columns: figures.columns(s.Goals), Note: figures.metrics.Note()}
	for _, a := range sweep.Axes {
		w.Controls = append(w.Controls, newControl(a.Key, a.Values))
	}
	for rank, n := range s.Ranked[:min(len(s.Ranked), mostPoints)] {
		p := &sweep.Points[n]
		shown := point{At: s.Position(n), Met: p.MeetsSLO, Result: text.Plain(metric.Standing(p))}
		shown.Open = sweep.HasSLO && !p.MeetsSLO && len(p.Missed) == 0
		figures.fill(&shown, billFor(p.GPUs, p.CostPerHour), &p.Summary)
		shown.verdict = s.verdict(p, s.Settings(shown.At), rank == 0)
		w.Points = append(w.Points, shown)
	}
	if s.met > 0 && sweep.CostRule != "" {
		w.Note += " Cheapest means: " + sweep.CostRule + "."
	}
	if len(s.Ranked) > mostPoints {
		w.Note += fmt.Sprintf(" The page holds the best %s of %s points. The CSV and the JSON hold all.",
			units.Count(mostPoints), units.Count(len(s.Ranked)))
	}
	section := section{
		Title: "The points", Intro: "Each point is a prediction, made with the same random draws as every other.",
	}
	section.addCharts(s.Charts()...)
	d.addWhatIf(section, w)
	return w.Points[0].verdict
}

func (s sweeper) standing() string {
	tried := text.CountOf(len(s.Points), "combination")
	switch {
	case !s.HasSLO:
		return "The scenario sets no targets, so no point is marked as good enough."
	case s.met > 0:
		return fmt.Sprintf("The targets are met by %s of %s tried.", units.Count(s.met), tried)
	case metric.Unmeasured(s.Sweep):
		return fmt.Sprintf("None of the %s tried is shown to meet the targets.", tried)
	}
	return fmt.Sprintf("The targets are met by none of the %s tried.", tried)
}

func (s sweeper) verdict(p *plan.Point, sets []string, best bool) verdict {
	v := s.opening(p, text.Shorten(strings.Join(sets, ", "), longestLabel), best)
	v.Sentences = append(v.Sentences, s.overall)
	v.Cost.say(billFor(p.GPUs, p.CostPerHour).against(billOf(s.given))...)
	if p.RuledOut != "" {
		v.Why.say(asSentence(p.RuledOut))
		return v
	}
	v.Sentences = slices.Insert(v.Sentences, 0, whatUsersGot(&p.Summary))
	v.Figures = keyFigures(&p.Summary, s.Goals, ", predicted")
	if p.HostGB > 0 {
		v.Cost.say("Its host cache takes " + units.GB(p.HostGB) + " of memory.")
	}
	explanation := p.Explanation
	if explanation == nil {
		explanation = &plan.Explanation{}
	}
	v.Why.say(bottlenecks[explanation.Bottleneck])
	v.Change.say(s.resizing(p)...)
	v.Change.apply(explanation.Flags)
	v.Change.Commands = append(v.Change.Commands, overridesBlock(sets))
	v.Gain.say(gainOver(explanation.Present, &p.Summary, servedIf(s.HasSLO)))
	v.Trust.say(s.trust...)
	v.Trust.say(gapsOf(s.given, s.Axes, &p.Summary)...)
	switch {
	case p.Cheapest && s.Confirmed != nil:
		v.Trust.say(confirmed(*s.Confirmed))
		if s.Lucky > 0 {
			v.Why.say(text.CountOf(s.Lucky, "cheaper point") + " met the targets once, but not on fresh draws.")
		}
	case p.MeetsSLO:
		v.Trust.say("It was tried on one random draw, which may be a lucky one.")
	}
	s.doubt(&v, p)
	return v
}

// resizing says what no flag does.
func (s sweeper) resizing(p *plan.Point) (steps []string) {
	if s.given == nil {
		return nil
	}
	say := func(key, noun string, now int) {
		if n, varied := p.Set[key].(float64); varied && int(n) != max(now, 1) {
			steps = append(steps, fmt.Sprintf("Run %s, in place of %d.", text.CountOf(int(n), noun), max(now, 1)))
		}
	}
	say("replicas", "replica", s.given.Replicas)
	say("decode.replicas", "decode server", cmp.Or(s.given.Decode.Replicas, s.given.Replicas))
	return steps
}

func (s sweeper) opening(p *plan.Point, name string, best bool) verdict {
	switch {
	case p.RuledOut != "":
		return verdict{Tone: toneBad, Status: "Does not fit", Headline: "The model does not fit with " + name + "."}
	case !s.HasSLO && best:
		return verdict{Tone: toneNeutral, Status: "Predicted", Headline: "The most are served with " + name + "."}
	case !s.HasSLO:
		return verdict{Tone: toneNeutral, Status: "Predicted", Headline: "This is what " + name + " gives."}
	case p.Cheapest:
		v := verdict{
			Tone: toneGood, Status: "Predicted: the cheapest",
			Headline: "The cheapest way to meet the targets is " + name + ".",
		}
		if s.Confirmed == nil {
			v.Tone = toneWary
		}
		return v
	case p.MeetsSLO:
		return verdict{
			Tone: toneGood, Status: "Predicted: meets the targets", Headline: "The targets are met with " + name + ".",
		}
	case len(p.Missed) == 0:
		return verdict{
			Tone: toneWary, Status: "Predicted: not shown to meet the targets",
			Headline:  "No target is missed with " + name + ", but it cannot be passed.",
			Sentences: []string{"The warnings say why."},
		}
	}
	v := verdict{
		Tone: toneBad, Status: "Predicted: misses the targets", Headline: "The targets are missed with " + name + ".",
		Sentences: []string{"It misses on " + missed(p.Missed) + "."},
	}
	if best {
		v.Headline = "Nothing that was tried meets the targets. The closest is " + name + "."
	}
	return v
}

func (s sweeper) doubt(v *verdict, p *plan.Point) {
	switch {
	case s.given != nil && s.given.Fit.Quality == deploy.PoorFit:
		v.distrust("These figures may be far off.",
			"The deployment comes from a poor fit. Run this scenario on the server, and fit that run.")
	case p.EstimatedHardware:
		v.distrust("This is an estimate for hardware that was not measured.",
			"Before you order it, start one such server and fit it.")
	}
}
