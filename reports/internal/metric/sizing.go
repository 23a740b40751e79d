package metric

import (
	"fmt"
	"slices"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// OptionsNote explains the table of Options.
const OptionsNote = "Each option also meets the SLO on fresh draws, on a server as slow as the fit allows. " +
	"The target that decided is the one that a smaller fleet misses."

// Options sets the fleets of a sizing beside the present one.
func Options(s *fleet.Sizing) *text.Table {
	t := text.NewTable("fleet", "replicas", "GPUs", "an hour", "a month", "1M tokens", "vs now", "goodput", "rejected",
		"TTFT p99", "decided by")
	for i := range s.Options {
		o := &s.Options[i]
		name, replicas, decided := o.Name, units.Count(o.Replicas), ""
		if o.EstimatedHardware {
			name += " (estimate)"
		}
		if o.DecodeReplicas > 0 {
			replicas += "+" + units.Count(o.DecodeReplicas)
		}
		if o.Decided != nil {
			decided = MissedKeys([]plan.Miss{*o.Decided})
		}
		t.Add(name, replicas, units.Count(o.GPUs), Money(o.CostPerHour), Money(o.CostPerMonth),
			Money(o.CostPerMillionTokens), againstNow(o.Saving),
			units.Share(o.Predicted.Final.Goodput), rejected(&o.Predicted),
			text.Seconds(o.Predicted.TTFT.P99), decided)
	}
	p := &s.Present
	now := []string{"now: " + p.Name, "", units.Count(p.GPUs), Money(p.CostPerHour), Money(p.CostPerMonth), "", ""}
	if p.Predicted != nil {
		now = append(now, units.Share(p.Predicted.Final.Goodput), rejected(p.Predicted),
			text.Seconds(p.Predicted.TTFT.P99))
	}
	t.Add(now...)
	return WithoutEmptyColumns(t)
}

func againstNow(saving float64) string {
	switch {
	case saving <= -1:
		return text.Figure(1-saving) + "x"
	case saving < 0:
		return "+" + units.Share(-saving)
	case saving > 0:
		return "-" + units.Share(saving)
	}
	return "0%"
}

// rejected is empty for none, so that the column goes if no fleet sheds.
func rejected(s *record.Summary) string {
	if s.Outcomes.Rejected == 0 {
		return ""
	}
	return units.Share(s.RejectedRate)
}

// Money is empty where there is no price.
func Money(amount *float64) string {
	if amount == nil {
		return ""
	}
	return units.Money(*amount)
}

// MissedKeys names targets as a scenario does.
func MissedKeys(misses []plan.Miss) string {
	var keys []string
	for _, miss := range misses {
		key := miss.Key
		if miss.Stream != "" {
			key += " of " + miss.Stream
		}
		keys = append(keys, key)
	}
	return text.List(keys)
}

// WithoutEmptyColumns drops those that no row fills.
func WithoutEmptyColumns(t *text.Table) *text.Table {
	for column := len(t.Header) - 1; column >= 0; column-- {
		if slices.ContainsFunc(t.Rows, func(row []string) bool { return column < len(row) && row[column] != "" }) {
			continue
		}
		t.Header = slices.Delete(t.Header, column, column+1)
		for i, row := range t.Rows {
			t.Rows[i] = slices.Delete(row, min(column, len(row)), min(column+1, len(row)))
		}
	}
	return t
}

// Growth is the fleet for each number of users.
func Growth(s *fleet.Sizing) *text.Table {
	t := text.NewTable("growth", "replicas", "GPUs", "a month", "")
	for _, p := range s.Growth {
		switch {
		case p.Replicas == 0:
			t.Add(text.Exact(p.Growth), "", "", "", "no fleet of this kind")
		case p.Simulated:
			t.Add(text.Exact(p.Growth), units.Count(p.Replicas), units.Count(p.GPUs), Money(p.CostPerMonth))
		default:
			t.Add(text.Exact(p.Growth), units.Count(p.Replicas), units.Count(p.GPUs), Money(p.CostPerMonth),
				"in proportion, not simulated")
		}
	}
	return WithoutEmptyColumns(t)
}

// RuledOut is a sentence on each kind of fleet that is no option.
func RuledOut(s *fleet.Sizing) (sentences []string) {
	for _, out := range s.RuledOut {
		sentences = append(sentences, out.Name+": "+out.Reason+".")
	}
	return sentences
}

// Days sets an autoscaler beside the other ways to run the fleet.
func Days(a *fleet.Autoscaler) *text.Table {
	t := text.NewTable("", "goodput", "TTFT p99", "GPU-hours", "of fixed", "cost", "")
	add := func(name string, d *fleet.Day) {
		verdict := "misses SLO"
		if d.MeetsSLO {
			verdict = "meets SLO"
		}
		t.Add(name, units.Share(d.Goodput), text.Seconds(d.Predicted.TTFT.P99), text.Figure(d.GPUHours),
			units.Share(d.ShareOfFixed), Money(d.Cost), verdict)
	}
	add("fixed fleet", &a.Fixed)
	if a.MinReplicas < a.MaxReplicas {
		add("this rule", &a.Day)
	}
	add("queue of 5", &a.Usual)
	return WithoutEmptyColumns(t)
}

// Rule says what an autoscaler needs beside its query.
func Rule(a *fleet.Autoscaler) string {
	return fmt.Sprintf("The threshold is %s for each replica, and the window for scaling down %s. "+
		"Pods are taken to be ready after %s, and need a termination grace period of %s. "+
		"It is tuned to this scenario: after a sharper surge, new replicas serve within about %s.",
		text.Exact(a.Threshold), text.Seconds(a.ScaleDownWindowS), text.Seconds(a.StartupS), text.Seconds(a.GraceS),
		text.Seconds(a.WindowS+a.StartupS))
}

// SetArguments are overrides as they are typed.
func SetArguments(sets []string) string {
	var words []string
	for _, set := range sets {
		words = append(words, "--set", set)
	}
	return units.ShellWords(words)
}
