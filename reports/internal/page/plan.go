package page

import (
	"fmt"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

func planVerdict(advice *plan.Advice, goals plot.Goals) verdict {
	v := verdict{
		Tone: toneIf(advice.Feasible && advice.Trusted), Status: planStatus(advice),
		Flags: flagBlocks(advice.Flags), Figures: keyFigures(&advice.Predicted, goals, ", predicted"),
	}
	v.Headline, v.Sentences = splitVerdict(advice.Verdict)
	for _, remedy := range advice.Remedies {
		v.Items = append(v.Items, remedy.Message)
	}
	if len(v.Items) > 0 {
		v.Sentences = append(v.Sentences, "To meet every target, it would take one of these:")
	}
	return v
}

func planStatus(advice *plan.Advice) string {
	switch {
	case !advice.Trusted:
		return "Not to be relied on: measure first"
	case advice.Feasible:
		return "Advice"
	case len(advice.Missed) == 0:
		return "Advice: a target could not be measured"
	}
	return "Advice: settings alone cannot meet the targets"
}

func flagBlocks(f plan.Flags) (blocks []commandBlock) {
	add := func(title string, args []string) {
		if len(args) > 0 {
			blocks = append(blocks, commandBlock{title, []string{strings.Join(args, " ")}})
		}
	}
	if len(f.Nginx) > 0 {
		blocks = append(blocks, commandBlock{"Add to nginx, in front of the server", f.Nginx})
		add(strings.TrimSpace("Or, in place of nginx, start the router "+f.RouterName)+" with", f.Router)
	} else {
		add("Add to the router's command line", f.Router)
	}
	add("Add to the server's command line", f.Server)
	add("Set in the server's environment", f.Env)
	add("Add to the decode servers' command line", f.Decode)
	if len(f.Clients) > 0 {
		blocks = append(blocks, commandBlock{"In the clients, or their gateway", f.Clients})
	}
	add("Remove from the server's command line", f.Remove)
	add("Remove from the server's environment", f.RemoveEnv)
	add("Remove from the router's command line", f.RemoveRouter)
	return blocks
}

func planSection(advice *plan.Advice, goals plot.Goals) section {
	var faults []string
	for _, finding := range advice.Review {
		faults = append(faults, finding.Message)
	}
	s := section{Title: "Why these settings", Intro: "All figures in this part are predictions."}
	s.addNotes("What each change buys", metric.Changes(advice))
	s.addNotes("", advice.Why)
	s.addNotes("What is wrong with the current settings", faults)
	s.addCharts(plot.Plan(advice, goals)...)
	s.After = panels(effectPanel(advice), headroomPanel(advice), cachePanel(advice.HiCache))
	return s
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
