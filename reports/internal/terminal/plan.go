package terminal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Plan is the flags, the reasons for them, and then the evidence. If it cannot be trusted, that comes first.
func Plan(a *plan.Advice) string {
	var faults []string
	for _, finding := range a.Review {
		faults = append(faults, finding.Message)
	}
	out := append(flagBlocks(a.Flags, a.Trusted), paragraph(a.Verdict)+remedies(a))
	if !a.Trusted {
		out = append(blocks{paragraph(a.Verdict) + remedies(a)}, flagBlocks(a.Flags, a.Trusted)...)
	}
	out.add("What each change buys", bulleted(metric.Changes(a)))
	out.add("Why", bulleted(a.Why))
	out.add("What is wrong with the current settings", bulleted(faults))
	out.add("Predicted", predicted(a))
	out.add("Other values of "+a.Queue.Key+", beside the rest of this plan (predicted)", tradeOff(a))
	out.add("Host cache (predicted)", hostCache(a.HiCache))
	out.add("Headroom", headroom(a))
	return strings.Join(out, "\n")
}

// blocks are the parts of a text, between which empty lines go.
type blocks []string

// add leaves out a block with no body.
func (b *blocks) add(heading, body string) {
	if body != "" {
		*b = append(*b, heading+"\n"+body)
	}
}

func flagBlocks(f plan.Flags, trusted bool) (out blocks) {
	router := "Router flags"
	switch {
	case len(f.Nginx) > 0:
		router = strings.TrimSpace("Or the router " + f.RouterName)
	case f.RouterName != "":
		router += " (" + f.RouterName + ")"
	}
	add := func(heading, body string) {
		if !trusted {
			heading += ", to test before you rely on it"
		}
		out.add(heading, body)
	}
	add("Server flags", toPaste(f.Server, " "))
	add("Server environment", toPaste(f.Env, " "))
	add("Decode server flags", toPaste(f.Decode, " "))
	add("nginx, in front of the server", toPaste(f.Nginx, "\n  "))
	add(router, toPaste(f.Router, " "))
	add("Clients, or their gateway", bulleted(f.Clients))
	add("Remove from the server", toPaste(slices.Concat(f.Remove, f.RemoveEnv), " "))
	add("Remove from the router", toPaste(f.RemoveRouter, " "))
	return out
}

// toPaste indents parts, and never wraps them.
func toPaste(parts []string, separator string) string {
	if len(parts) == 0 {
		return ""
	}
	return "  " + strings.Join(parts, separator) + "\n"
}

func remedies(a *plan.Advice) string {
	// An advice that is not feasible and misses nothing has a target that could not be measured. Its verdict says so.
	if a.Feasible || len(a.Missed)+len(a.Remedies) == 0 {
		return ""
	}
	if len(a.Remedies) == 0 {
		return "More replicas, faster prefill or less load would not meet the SLO on their own.\n"
	}
	list := "To meet the whole SLO, plan again with any one of:\n"
	for _, remedy := range a.Remedies {
		list += withOverrides(remedy.Message, remedy.Set.List())
	}
	return list
}

func predicted(a *plan.Advice) string {
	t := text.NewTable("", "requests", "goodput", "attempts", "rejected", "gave up", "TTFT p50", "TTFT p99", "hit rate")
	add := func(name string, s record.Summary) {
		t.Add(name, units.Count(s.Final.Requests), units.Share(s.Final.Goodput), units.Count(s.Requests),
			units.Share(s.RejectedRate), units.Share(s.AbandonedRate),
			text.Seconds(s.TTFT.P50), text.Seconds(s.TTFT.P99), units.Share(s.HitRate))
	}
	add("current settings", a.Current)
	add("this plan", a.Predicted)
	if len(a.Predicted.Streams) > 1 {
		for _, stream := range a.Predicted.Streams {
			add("  "+stream.Stream, stream)
		}
	}
	if a.Queue.Target != "" {
		add("current, overloaded", a.CurrentOverload)
		add("this plan, overloaded", a.Overload)
	}
	note := "Goodput is the share of requests that are served within the targets. The other shares are of attempts."
	return t.String() + text.Wrap("  ", strings.TrimSpace(note+" "+spreadOfRuns("this plan", a.Interval)))
}

func spreadOfRuns(with string, interval *model.Interval) string {
	if interval == nil {
		return ""
	}
	low, high := text.Seconds(interval.TTFTP99[0]), text.Seconds(interval.TTFTP99[1])
	if low == high {
		return ""
	}
	return fmt.Sprintf("With %s, 90%% of runs have a p99 TTFT of %s to %s.", with, low, high)
}

func tradeOff(a *plan.Advice) string {
	if len(a.TradeOff) < 2 {
		return ""
	}
	t := text.NewTable("limit", "goodput", "rejected", "gave up", "TTFT p99",
		"goodput overloaded", "p99 overloaded", "")
	for _, p := range a.TradeOff {
		overloaded := ""
		if p.OverloadTTFTP99S > 0 {
			overloaded = text.Seconds(p.OverloadTTFTP99S)
		}
		t.Add(text.Limit(p.Limit), units.Share(p.Goodput), units.Share(p.RejectedRate), units.Share(p.AbandonedRate),
			text.Seconds(p.TTFTP99S), units.Share(p.OverloadGoodput), overloaded,
			tags(tag{p.Advised, "advised"}, tag{p.Current, "current"}))
	}
	return t.String()
}

func hostCache(h plan.HiCache) string {
	if !h.Enable || h.Tokens == 0 {
		return ""
	}
	t := text.NewTable("", "hit rate", "TTFT p99", "rejected", "capacity")
	add := func(name string, e *plan.Effect) {
		t.Add(name, units.Share(e.HitRate), text.Seconds(e.TTFTP99S),
			units.Share(e.RejectedRate), text.Figure(e.CapacityPerS)+"/s")
	}
	add("without", h.Without)
	add("with", h.With)
	return t.String() + text.Wrap("  ", cacheSize(h)+".")
}

func cacheSize(h plan.HiCache) string {
	size := fmt.Sprintf("%s tokens, %s times the GPU's pool", units.Count(h.Tokens), text.Figure(h.Ratio))
	if h.HostGB <= 0 { // the model is unknown
		return size
	}
	size += fmt.Sprintf(": %s a rank, %s a server", units.GB(h.SizeGB), units.GB(h.HostGB))
	if h.ExtraGB > 0 {
		size += fmt.Sprintf(" (%s of it in extra pools)", units.GB(h.ExtraGB))
	}
	size += fmt.Sprintf(", %s a NUMA node", units.GB(h.NodeGB))
	if h.UsableGB > 0 {
		size += ". The server may use " + units.GB(h.UsableGB)
	}
	return size
}

func headroom(a *plan.Advice) string {
	t, note := metric.Headroom(a)
	if note == "" {
		return t.String()
	}
	return t.String() + text.Wrap("  ", note)
}

// withOverrides is a bullet, and under it its overrides on one line that can be pasted.
func withOverrides(item string, sets []string) string {
	return bulleted([]string{item}) + "      " + text.Plain(metric.SetArguments(sets)) + "\n"
}
