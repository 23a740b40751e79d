package page

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// sizer words the choices of a sizing.
type sizer struct {
	*fleet.Sizing
	given *model.Deployment // may be nil
	goals plot.Goals
	// growth is the scenario's own.
	growth float64
}

func (d *document) addSizing(sizing *fleet.Sizing, given *model.Deployment, goals plot.Goals) verdict {
	s := sizer{Sizing: sizing, given: given, goals: goals}
	choices := sizing.Choices
	if choices == nil { // it was read from JSON
		for i := range sizing.Options {
			choices = append(choices, fleet.Choice{Kind: sizing.Options[i].Name, Growth: 1, Fleet: &sizing.Options[i]})
		}
	}
	v := s.withoutFleet()
	if sizing.Best != nil {
		s.growth = choices[0].Growth
		w := s.whatIf(choices)
		v = w.Points[0].verdict
		tried := section{Title: "The fleets that were tried", Intro: "All figures in this part are predictions."}
		tried.addCharts(plot.Growth(sizing.Growth))
		d.addWhatIf(tried, w)
	}
	d.addAutoscaler(sizing.Autoscaler)

	options := section{Title: "The options side by side", Folded: sizing.Best != nil}
	options.addNotes("Ruled out", metric.RuledOut(sizing))
	if sizing.Best != nil {
		options.Before = panels(
			panel{Title: "The cheapest fleets", Table: metric.Options(sizing), Note: metric.OptionsNote},
			panel{Title: "With more users", Table: metric.Growth(sizing)},
		)
	}
	d.add(options)
	return v
}

func (d *document) addAutoscaler(a *fleet.Autoscaler) {
	if a == nil {
		return
	}
	scaling := section{Title: "Autoscaling", Intro: a.Verdict}
	days := panel{Title: "Ways to run the fleet", Table: metric.Days(a)}
	if a.Recommended {
		days.Note = metric.Rule(a)
		scaling.Commands = []commandBlock{{"The query to scale on", []string{a.Query}}}
	}
	scaling.After = panels(days)
	scaling.addTimeline("", plot.Scaling(a))
	d.add(scaling)
}

func (s sizer) withoutFleet() verdict {
	v := verdict{Tone: toneBad, Status: "Predicted: no fleet will do"}
	v.Headline, v.Why.Sentences = firstSentence(s.Verdict)
	if s.Present.Predicted != nil {
		v.Sentences = []string{"With the present fleet, " + whatUsersGot(s.Present.Predicted)}
	}
	v.Change.say("The targets or the kind of server, as more GPUs of this kind do not help.")
	v.Cost.say(billFor(s.Present.GPUs, s.Present.CostPerHour).stated("The present fleet is ")...)
	v.Trust.say(append([]string{basisOf(s.given)}, assumptions(s.Warnings)...)...)
	return v
}

// whatIf has a control for each key that was varied, for the kind of fleet and for growth.
func (s sizer) whatIf(choices []fleet.Choice) *whatIf {
	settings := make([][]string, len(choices))
	var summaries []*record.Summary
	for i, c := range choices {
		settings[i] = slices.Concat(c.Varied, []string{"fleet=" + c.Kind, "growth=" + text.Exact(c.Growth)})
		if c.Fleet != nil {
			summaries = append(summaries, &c.Fleet.Predicted)
		}
	}
	figures := figuresFor(s.Best.CostPerHour != nil, summaries)
	w := &whatIf{Controls: controlsOf(settings), Columns: figures.columns(s.goals), Loose: true}
	for i, c := range choices {
		p := point{At: w.positionOf(settings[i]), verdict: s.verdict(c, i == 0)}
		p.Met, p.Result = s.result(c, i == 0)
		p.Open = !p.Met
		if o := c.Fleet; o != nil {
			figures.fill(&p, billFor(o.GPUs, o.CostPerHour), &o.Predicted)
		} else {
			figures.fill(&p, bill{}, &record.Summary{})
		}
		w.Points = append(w.Points, p)
	}
	return w
}

// controlsOf gathers the values of each key, from lists of KEY=VALUE that have the same keys. Numbers are sorted.
func controlsOf(settings [][]string) (controls []control) {
	for i, first := range settings[0] {
		key, _, _ := strings.Cut(first, "=")
		var values []string
		for _, sets := range settings {
			values = append(values, strings.TrimPrefix(sets[i], key+"="))
		}
		values = text.Distinct(values)
		slices.SortStableFunc(values, func(a, b string) int {
			x, _ := units.ParseNumber(a) // 0 for a word
			y, _ := units.ParseNumber(b)
			return cmp.Compare(x, y)
		})
		controls = append(controls, newControl(key, values))
	}
	return controls
}

func (w *whatIf) positionOf(sets []string) (at []int) {
	for i, set := range sets {
		_, value, _ := strings.Cut(set, "=")
		at = append(at, slices.Index(w.Controls[i].Values, text.Plain(value)))
	}
	return at
}

func simulated(o *fleet.Option) bool { return o.Predicted.Requests > 0 }

func (s sizer) result(c fleet.Choice, best bool) (met bool, words string) {
	switch {
	case c.Fleet == nil:
		return false, "ruled out"
	case !s.Feasible:
		return false, "misses no target"
	case best:
		return true, "meets SLO, cheapest"
	case c.Reason != "":
		return simulated(c.Fleet), "passed over"
	case !simulated(c.Fleet):
		return false, "in proportion, not simulated"
	}
	return true, "meets SLO"
}

func (s sizer) verdict(c fleet.Choice, best bool) verdict {
	users := "this load"
	if c.Growth != s.growth {
		users = "a growth of " + text.Exact(c.Growth)
	}
	o := c.Fleet
	if o == nil {
		name := strings.Join(append(slices.Clone(c.Varied), c.Kind), ", ")
		v := verdict{Tone: toneBad, Status: "Predicted: ruled out"}
		v.Headline = "No fleet with " + name + " is an option for " + users + "."
		v.Why.say(asSentence(cmp.Or(c.Reason, "no size of it meets the targets")))
		return v
	}
	v := verdict{Tone: toneGood, Status: "Predicted: meets the targets"}
	v.Headline = fmt.Sprintf("To serve %s takes %s (%s).", users, text.CountOf(o.GPUs, "GPU"), o.Name)
	if best {
		v.Status = "Predicted: the cheapest"
		v.Headline, _ = firstSentence(strings.TrimSpace(strings.TrimPrefix(s.Verdict, strings.Join(s.Doubts, " "))))
	}
	s.describe(&v, c)
	switch {
	case !s.Feasible:
		v.Tone, v.Status = toneWary, "Predicted: a target could not be measured"
	case c.Reason != "":
		v.Tone, v.Status = toneNeutral, "Predicted: passed over"
	case !simulated(o):
		v.Tone, v.Status = toneWary, "In proportion, not simulated"
	}
	s.doubt(&v, c, best)
	return v
}

// describe answers each question for a choice that has a fleet.
func (s sizer) describe(v *verdict, c fleet.Choice) {
	o := c.Fleet
	if c.Reason != "" {
		v.Why.say(asSentence(c.Reason))
	}
	if o.Decided != nil {
		v.Why.say("A smaller fleet would miss on " + missed([]plan.Miss{*o.Decided}) + ".")
	}
	v.Why.say(s.presentStanding())

	v.Change.say(o.Steps...)
	v.Change.apply(o.Flags)
	sets := o.Set
	if c.Growth != s.growth {
		sets = append(slices.Clone(sets), "growth="+text.Exact(c.Growth))
	}
	v.Change.Commands = append(v.Change.Commands, overridesBlock(sets))

	v.Cost.say(billFor(o.GPUs, o.CostPerHour).against(billFor(s.Present.GPUs, s.Present.CostPerHour))...)
	if o.CostPerMillionTokens != nil {
		v.Cost.say("A million tokens cost " + units.Money(*o.CostPerMillionTokens) + ".")
	}
	if a := s.Autoscaler; a != nil && a.Recommended && o == &s.Options[a.Option] {
		v.Cost.say("The autoscaler below would cut that to " + units.Share(a.ShareOfFixed) + ".")
	}
	v.Trust.say(basisOf(s.given))
	if !simulated(o) {
		v.Trust.say("This size was scaled up from a smaller load, and not simulated.")
		return
	}
	v.Sentences, v.Figures = []string{whatUsersGot(&o.Predicted)}, keyFigures(&o.Predicted, s.goals, ", predicted")
	if c.Growth == s.growth {
		v.Gain.say(gainOver(s.Present.Predicted, &o.Predicted, servedInTime))
	} else {
		v.Gain.say(gainOver(nil, &o.Predicted, servedInTime))
	}
	switch {
	case o.Confirmed.Draws > 0:
		v.Trust.say(confirmed(o.Confirmed))
	case c.Reason != "":
		v.Trust.say("It was not confirmed on fresh draws.")
	}
	v.Trust.say(spreadOf(o.Interval))
}

func (s sizer) presentStanding() string {
	p := &s.Present
	switch {
	case p.MaxGrowth > 0:
		return fmt.Sprintf("The present fleet of %s can serve %s of the scenario's users.",
			text.CountOf(p.GPUs, "GPU"), text.AtLeast(p.GrowthOpen, text.Figure(100*p.MaxGrowth/s.growth)+"%"))
	case p.MeetsSLO:
		return "The present fleet of " + text.CountOf(p.GPUs, "GPU") + " meets the targets."
	}
	return "The present fleet of " + text.CountOf(p.GPUs, "GPU") + " does not meet the targets with margin."
}

// doubt gives every choice the doubts about the best, but for those about its hardware and its mode.
func (s sizer) doubt(v *verdict, c fleet.Choice, best bool) {
	said := append([]warn.Code{warn.DeviceTokensUnknown, warn.TransferAssumed}, doubtCodes...)
	doubts := slices.DeleteFunc(slices.Clone(s.Doubts), func(doubt string) bool {
		return !best && strings.HasPrefix(doubt, "The best fleet")
	})
	if !best && c.Fleet.EstimatedHardware {
		doubts = append(doubts, "This hardware was not measured, so the size is an estimate.")
	}
	if !best && c.Fleet.DecodeReplicas > 0 && s.given != nil && s.given.Mode != model.PD {
		doubts = append(doubts, "PD mode was not measured: test one pair of servers first.")
	}
	v.Trust.say(assumptions(s.Warnings, said...)...)
	if c.Fleet.Measure != "" {
		v.Trust.Commands = []commandBlock{{"To measure that hardware", []string{c.Fleet.Measure}}}
	}
	if len(doubts) > 0 || best && !s.Trusted {
		v.distrust("This fleet rests on something that is not known.", doubts...)
	}
}
