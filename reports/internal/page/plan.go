package page

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// muchHigher is a rise in the hit rate that is a part of the story.
const muchHigher = 0.1

// planVerdict takes a simulation of the present settings, or nil.
func (p *Page) planVerdict(present *plot.Run) verdict {
	a := p.Plan
	v := verdict{
		Tone: toneIf(a.Feasible), Status: "Advice",
		Figures: keyFigures(&a.Predicted, plot.GoalsOf(p.Scenario), ", as advised"),
	}
	if len(a.Missed) > 0 {
		v.Status = "Advice: settings alone cannot meet the targets"
	} else if !a.Feasible {
		v.Tone, v.Status = toneWary, "Advice: the targets could not be judged"
	}
	v.Headline, v.Sentences = firstSentence(standingOf(a))
	v.Sentences = append(v.Sentences, fmt.Sprintf(
		"As it is now, %s of requests are %s, and 99%% of the answers start within %s.",
		units.Share(a.Current.Final.Goodput), p.served(), text.Seconds(a.Current.TTFT.P99)))
	if present != nil {
		v.Why.say(diagnose(present).causes()...)
	}
	if now, could := a.Current.HitRate, a.Predicted.HitRate; could > now+muchHigher {
		v.Why.say(fmt.Sprintf("The cache holds %s of the prompts' tokens, and could hold %s.",
			units.Share(now), units.Share(could)))
	}
	p.advise(&v)
	v.Trust.say(basisOf(p.Deployment), spreadOf(a.Interval))
	v.Trust.say(assumptions(a.Warnings, doubtCodes...)...)
	if !a.Trusted {
		v.distrust("This plan cannot be trusted.", a.Story.Doubts...)
	}
	return v
}

func (p *Page) served() string { return servedIf(p.Scenario == nil || slo.Any(p.Scenario)) }

// standingOf says whether the SLO can be met. An advice that was read from JSON has only its whole verdict.
func standingOf(a *plan.Advice) string { return cmp.Or(a.Story.Standing, a.Verdict) }

// advise says what to change, and what that gains and costs.
func (p *Page) advise(v *verdict) {
	a := p.Plan
	if v.Change.apply(a.Flags); len(a.Set)+len(v.Change.Commands) == 0 {
		v.Change.say("Leave the settings as they are.")
	}
	if len(a.Remedies) > 0 {
		v.Change.say("To meet every target, it would take " + p.remedies() + ".")
		if len(v.Change.Commands) > 0 {
			v.Change.say("Short of that, these settings do best.")
		}
	}
	v.Gain.say(gainOver(&a.Current, &a.Predicted, p.served()))
	if now, advised := a.CurrentHeadroom, a.Headroom; advised.MaxLoad > now.MaxLoad {
		v.Gain.say(fmt.Sprintf("The targets hold up to a load of %s, against %s now.",
			text.AtLeast(advised.LoadOpen, text.Figure(advised.MaxLoad)), text.Figure(now.MaxLoad)))
	}
	if len(a.Set) > 0 && a.Overload.Requests > 0 {
		v.Gain.say(fmt.Sprintf("In a long overload %s are %s, against %s now.",
			units.Share(a.Overload.Final.Goodput), p.served(), units.Share(a.CurrentOverload.Final.Goodput)))
	}
	v.Gain.say(a.Story.InOverload)

	v.Cost.say(billOf(p.Deployment).against(billOf(p.Deployment))...)
	if a.HiCache.Enable && a.HiCache.HostGB > 0 {
		v.Cost.say("The host cache takes " + units.GB(a.HiCache.HostGB) + " of each server's memory.")
	}
	if more := a.Predicted.RejectedRate - a.Current.RejectedRate; more > 0 {
		v.Cost.say(fmt.Sprintf("It turns away %s of attempts, against %s now.",
			units.Share(a.Predicted.RejectedRate), units.Share(a.Current.RejectedRate)))
	}
}

// remedies lists what would each meet the SLO, with the bill of any that changes the fleet.
func (p *Page) remedies() string {
	var ways []string
	for _, r := range p.Plan.Remedies {
		way, sets := r.Key+"="+text.Exact(r.Value), r.Set.List()
		if i := slices.IndexFunc(sets, func(set string) bool { return strings.HasPrefix(set, r.Key+"=") }); i >= 0 {
			way = sets[i]
		}
		if p.Deployment != nil {
			// An override of the scenario is an error here, and changes no bill.
			if d, err := p.Deployment.With(sets...); err == nil && d.GPUs() != p.Deployment.GPUs() {
				way += " (" + billOf(d).String() + ")"
			}
		}
		ways = append(ways, way)
	}
	return strings.Join(ways, ", or ")
}

// addPlan folds away an advice that the verdict has disowned.
func (d *document) addPlan(advice *plan.Advice, goals plot.Goals, disowned bool) {
	s := section{Title: "Why these settings", Intro: "All figures in this part are predictions."}
	if disowned {
		s.Title, s.Folded, s.Commands = "What the model would advise, were it right", true, flagBlocks(advice.Flags)
	}
	s.addNotes("What each change buys", metric.Changes(advice))
	for _, remedy := range advice.Remedies {
		block := overridesBlock(remedy.Set.List())
		block.Title = remedy.Message + ". " + block.Title
		s.Commands = append(s.Commands, block)
	}
	s.addCharts(plot.Plan(advice, goals)...)
	s.After = panels(effectPanel(advice), headroomPanel(advice), cachePanel(advice.HiCache))
	d.add(s)

	var faults []string
	for _, finding := range advice.Review {
		faults = append(faults, finding.Message)
	}
	reasons := section{Title: "The reasons in full", Folded: true}
	reasons.addNotes("", advice.Why)
	reasons.addNotes("What is wrong with the current settings", faults)
	d.add(reasons)
}

func effectPanel(advice *plan.Advice) panel {
	metrics := overview.WorthShowing(&advice.Current, &advice.Predicted)
	t := text.NewTable("", "now", "advised", "now, in overload", "advised, in overload")
	for _, m := range metrics {
		t.Add(m.Name, m.Text(&advice.Current), m.Text(&advice.Predicted),
			m.Text(&advice.CurrentOverload), m.Text(&advice.Overload))
	}
	return panel{Title: "Before and after", Table: t, Note: metrics.Note()}
}

func headroomPanel(advice *plan.Advice) panel {
	t, note := metric.Headroom(advice)
	return panel{Title: "Headroom", Table: t, Note: note}
}

func cachePanel(c plan.HiCache) panel {
	if !c.Enable {
		return panel{}
	}
	t := text.NewTable()
	addIfKnown := func(name string, gb float64) {
		if gb > 0 {
			t.Add(name, units.GB(gb))
		}
	}
	t.Add("size", units.Count(c.Tokens)+" tokens")
	addIfKnown("per rank", c.SizeGB)
	addIfKnown("per server", c.HostGB)
	addIfKnown("on the fullest NUMA node", c.NodeGB)
	addIfKnown("memory that a server may use", c.UsableGB)
	t.Add("prefill saved", units.Share(c.Saving))
	if c.With != nil && c.Without != nil {
		t.Add("capacity", fmt.Sprintf("%s requests/s, against %s without",
			text.Figure(c.With.CapacityPerS), text.Figure(c.Without.CapacityPerS)))
	}
	return panel{Title: "Host cache", Table: t}
}
