package reports

import (
	"fmt"
	"io"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
)

// WritePlan writes the flags, the reasons for them, and then the evidence. It
// leaves a.Warnings to [WriteWarnings].
func WritePlan(w io.Writer, a *plan.Advice) error {
	blocks := planFlagBlocks(a.Flags)
	blocks = append(blocks, wrap("", a.Verdict)+planRemedies(a))
	add := func(heading, body string) {
		if body != "" {
			blocks = append(blocks, heading+"\n"+body)
		}
	}
	add("Why", bulleted(a.Why))
	faults := make([]string, len(a.Review))
	for i, finding := range a.Review {
		faults[i] = finding.Message
	}
	add("What is wrong with the current settings", bulleted(faults))
	add("Predicted", planResult(a))
	if a.HiCache.Enable {
		add("Other limits, with the advised cache (predicted)", planLimits(a))
	} else {
		add("Other limits (predicted)", planLimits(a))
	}
	add("Host cache (predicted)", planCache(a.HiCache))
	add("Headroom with this plan", planHeadroom(a.Headroom))
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

// planFlagBlocks keeps each command line whole, so that it can be pasted.
func planFlagBlocks(f plan.Flags) (blocks []string) {
	add := func(heading string, lines ...string) {
		if len(lines) > 0 && lines[0] != "" {
			blocks = append(blocks, heading+"\n  "+strings.Join(lines, "\n  ")+"\n")
		}
	}
	add("Server flags", strings.Join(f.Server, " "))
	add("nginx, in front of the server", f.Nginx...)
	if len(f.Nginx) > 0 {
		add("Or the smg router", strings.Join(f.Router, " "))
	} else {
		add("Router flags (smg 1.13 or later; sglang-router has no hard cap)", strings.Join(f.Router, " "))
	}
	add("Remove from the server", strings.Join(f.Remove, " "))
	return blocks
}

func bulleted(paragraphs []string) string {
	var b strings.Builder
	for _, paragraph := range paragraphs {
		b.WriteString(wrap("  - ", paragraph))
	}
	return b.String()
}

func planRemedies(a *plan.Advice) string {
	if a.Feasible {
		return ""
	}
	if len(a.Remedies) == 0 {
		return "More replicas, faster prefill or less load would not meet the SLO on their own.\n"
	}
	t := newTable()
	for _, remedy := range a.Remedies {
		t.add(remedy.Message, fmt.Sprintf("--set %s=%s", remedy.Key, exactNumber(remedy.Value)))
	}
	return "To meet the whole SLO, plan again with any one of:\n" + t.text()
}

func planResult(a *plan.Advice) string {
	t := newTable("", "requests", "ok", "rejected", "gave up", "TTFT p50", "TTFT p99", "hit rate")
	row := func(name string, s record.Summary) {
		t.add(name, count(s.Requests), count(s.Outcomes.OK), share(s.RejectedRate), share(s.AbandonedRate),
			seconds(s.TTFT.P50), seconds(s.TTFT.P99), share(s.HitRate))
	}
	row("current settings", a.Current)
	row("this plan", a.Predicted)
	if len(a.Predicted.Streams) > 1 {
		for _, stream := range a.Predicted.Streams {
			row("  "+stream.Stream, stream)
		}
	}
	if a.Queue.MaxQueuedRequests > 0 {
		row("this plan, overloaded", a.Overload)
	}
	text := t.text()
	if i := a.Interval; i != nil && seconds(i.TTFTP99[0]) != seconds(i.TTFTP99[1]) {
		text += wrap("  ", fmt.Sprintf("With this plan, 90%% of runs have a p99 TTFT of %s to %s.", seconds(i.TTFTP99[0]), seconds(i.TTFTP99[1])))
	}
	return text
}

func planLimits(a *plan.Advice) string {
	t := newTable("limit", "TTFT p50", "TTFT p99", "rejected", "gave up", "goodput", "p99 overloaded", "")
	for _, p := range a.TradeOff {
		limit, overloaded := "none", ""
		if p.Limit > 0 {
			limit = count(p.Limit)
		}
		if p.OverloadTTFTP99S > 0 {
			overloaded = seconds(p.OverloadTTFTP99S)
		}
		t.add(limit, seconds(p.TTFTP50S), seconds(p.TTFTP99S), share(p.RejectedRate), share(p.AbandonedRate), share(p.Goodput),
			overloaded, rowNotes(rowNote{p.Advised, "advised"}, rowNote{p.Current, "current"}))
	}
	return t.text()
}

type rowNote struct {
	applies bool
	word    string
}

func rowNotes(notes ...rowNote) string {
	var words []string
	for _, m := range notes {
		if m.applies {
			words = append(words, m.word)
		}
	}
	return strings.Join(words, ", ")
}

func planCache(h plan.HiCache) string {
	if !h.Enable {
		return ""
	}
	t := newTable("", "limit", "hit rate", "TTFT p99", "rejected", "capacity")
	row := func(name string, e *plan.Effect) {
		limit := "none"
		if e.Limit > 0 {
			limit = count(e.Limit)
		}
		t.add(name, limit, share(e.HitRate), seconds(e.TTFTP99S), share(e.RejectedRate), figure(e.CapacityPerS)+"/s")
	}
	row("without", h.Without)
	row("with", h.With)
	size := fmt.Sprintf("%s tokens, %s times the GPU's pool", count(h.Tokens), figure(h.Ratio))
	if h.HostGB > 0 {
		size += fmt.Sprintf(": %s a rank, %s a server", units.GB(h.SizeGB), units.GB(h.HostGB))
		if h.ExtraGB > 0 {
			size += fmt.Sprintf(" (%s of it in extra pools)", units.GB(h.ExtraGB))
		}
		size += fmt.Sprintf(", %s a NUMA node", units.GB(h.NodeGB))
	}
	if h.UsableGB > 0 && h.HostGB > 0 {
		size += fmt.Sprintf(". The server may use %s", units.GB(h.UsableGB))
	}
	return t.text() + wrap("  ", size+".")
}

func planHeadroom(h plan.Headroom) string {
	t := newTable()
	atLeast := map[bool]string{true: "at least "}
	if h.MaxLoad > 0 {
		t.add("highest load", fmt.Sprintf("%s%s (the scenario key load)", atLeast[h.LoadOpen], figure(h.MaxLoad)))
	}
	if h.MaxBurst > 0 {
		t.add("largest burst", atLeast[h.BurstOpen]+countOf(h.MaxBurst, "request")+" at once")
	}
	if h.AssumedRejected > 0 && len(t.Rows) > 0 {
		t.add("", "both with at most "+share(h.AssumedRejected)+" rejected, as the SLO sets no bound")
	}
	t.add("capacity", figure(h.CapacityPerS)+" requests/s")
	t.add("bottleneck", h.Bottleneck)
	return t.text()
}
