package metric

import (
	"fmt"
	"math"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/observe"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// SelfCheck sets an observation's replay beside as much as production measured.
func SelfCheck(c *observe.Check) *text.Table {
	m, p := &c.Measured, c.Replay
	t := text.NewTable("", "measured", "replay", "error")
	add := func(name string, measured, replayed float64, format func(float64) string) {
		if measured > 0 {
			t.Add(name, format(measured), format(replayed), text.Signed(100*(replayed/measured-1), "%"))
		}
	}
	share := func(name string, measured, replayed float64) {
		if measured > 0 || replayed > 0 {
			t.Add(name, units.Share(measured), units.Share(replayed), text.Signed(100*(replayed-measured), " points"))
		}
	}
	count := func(n float64) string { return units.Count(int(math.Round(n))) }
	add("attempts", float64(m.Requests), float64(p.Requests), count)
	if m.Final.Requests != m.Requests {
		add("requests", float64(m.Final.Requests), float64(p.Final.Requests), count)
	}
	if m.RejectedEstimated {
		share("rejected (an estimate)", m.RejectedRate, p.RejectedRate)
	} else {
		share("rejected", m.RejectedRate, p.RejectedRate)
	}
	share("abandoned", m.AbandonedRate, p.AbandonedRate)
	add("TTFT mean", m.TTFT.Mean, p.TTFT.Mean, text.Seconds)
	if b := m.TTFT.P99Bucket; b != nil { // a histogram knows no more than this
		t.Add("TTFT p99", text.Seconds(b[0])+" to "+text.Seconds(b[1]), text.Seconds(p.TTFT.P99), "")
	} else {
		add("TTFT p50", m.TTFT.P50, p.TTFT.P50, text.Seconds)
		add("TTFT p99", m.TTFT.P99, p.TTFT.P99, text.Seconds)
	}
	if m.ITL.P50 > 0 { // metrics give a mean over tokens, and a summary one over requests
		add("inter-token mean", m.ITL.Mean, p.ITL.Mean, text.Seconds)
	}
	add("end to end mean", m.E2E.Mean, p.E2E.Mean, text.Seconds)
	if m.HitRate != nil {
		share("hit rate", *m.HitRate, p.HitRate)
	}
	return t
}

// SelfCheckNote goes under that table.
const SelfCheckNote = "Both files were made from these measurements, so this shows that they add up. " +
	"It is no test on another load."

// SelfCheckVerdict says in a sentence whether the replay matched.
func SelfCheckVerdict(c *observe.Check) string {
	switch {
	case len(c.Missed) > 0:
		return fmt.Sprintf("The replay does not match production: it misses %s.", text.List(c.Missed))
	case c.Measured.TTFT.Count+c.Measured.E2E.Count == 0:
		return "No latency was measured, so nothing checks the replay."
	}
	return "The replay matches production."
}

// doubts are the warnings that a reader must have before any figure.
var doubts = map[string]string{
	string(warn.PoorFit):         "The fit is poor, so do not trust its predictions.",
	string(warn.NoTTFT):          "No first token was timed, so any TTFT is a guess.",
	string(warn.RetriesUnknown):  "Retries could not be told from requests, so the demand may be too high.",
	string(warn.ReplicasAssumed): "One replica was assumed.",
	string(warn.QuietServer):     "Some limits are unknown, so a heavier load may do worse than predicted.",
}

// Doubts says what an observation does not know, where that could change a decision.
func Doubts(o *observe.Observation) (sentences []string) {
	for _, w := range o.Warnings {
		if sentence, grave := doubts[w.Code]; grave {
			sentences = append(sentences, sentence)
		}
	}
	return sentences
}

// Observed says what was observed, and when it was busiest.
func Observed(o *observe.Observation) []string {
	rate := func(s observe.Stretch) string { return text.Figure(float64(s.Requests) / max(s.Duration, 1e-3)) }
	sentences := []string{
		fmt.Sprintf("From %s there were %s, or %s a second.",
			o.Range.Name, text.CountOf(o.Range.Requests, "attempt"), rate(o.Range)),
		fmt.Sprintf("The busiest stretch was %s, with %s a second.", o.Busiest.Name, rate(o.Busiest)),
	}
	if o.Check.Stretch != o.Range {
		sentences = append(sentences, "The scenario holds that stretch alone.")
	}
	return sentences
}

// Drift has a row for each figure that was compared with an earlier one.
func Drift(changes []observe.Change) *text.Table {
	t := text.NewTable("", "before", "now", "change", "noise", "")
	for _, c := range changes {
		format := func(v float64) string { return strings.TrimSuffix(text.Figure(v)+" "+c.Unit, " ") }
		if c.Unit == "s" {
			format = text.Seconds
		}
		verdict := "within noise"
		if c.Changed {
			verdict = "changed"
		}
		change := text.Signed(100*(c.Now/c.Before-1), "%")
		t.Add(c.Figure, format(c.Before), format(c.Now), change, units.Share(c.Noise), verdict)
	}
	return t
}

// DriftVerdicts say of the server, and of the traffic, whether it has changed.
func DriftVerdicts(changes []observe.Change) (sentences []string) {
	changed := map[string]bool{}
	var subjects []string
	for _, c := range changes {
		subjects, changed[c.Of] = append(subjects, c.Of), changed[c.Of] || c.Changed
	}
	for _, of := range text.Distinct(subjects) {
		if changed[of] {
			sentences = append(sentences, fmt.Sprintf("The %s has changed by more than noise.", of))
		} else {
			sentences = append(sentences, fmt.Sprintf("The %s is the same, within noise.", of))
		}
	}
	return sentences
}
