package metric

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// PointsOf returns the summary of each point of a sweep.
func PointsOf(s *plan.Sweep) []*record.Summary {
	summaries := make([]*record.Summary, len(s.Points))
	for i := range s.Points {
		summaries[i] = &s.Points[i].Summary
	}
	return summaries
}

// PointsMet counts the points that meet the SLO.
func PointsMet(s *plan.Sweep) (met int) {
	for i := range s.Points {
		if s.Points[i].MeetsSLO {
			met++
		}
	}
	return met
}

// Unmeasured reports whether some point fails only because a target could not be measured.
func Unmeasured(s *plan.Sweep) bool {
	return slices.ContainsFunc(s.Warnings, func(w record.Warning) bool {
		return w.Code == string(warn.TargetUnmeasured)
	})
}

// Standing says how a point stands against the SLO, and which targets it misses.
func Standing(p *plan.Point) string {
	var words []string
	say := func(applies bool, word string) {
		if applies {
			words = append(words, word)
		}
	}
	say(p.RuledOut != "", "the model does not fit")
	say(p.MeetsSLO, "meets SLO")
	say(p.Cheapest, "cheapest")
	say(len(p.Missed) > 0, "misses "+MissedKeys(p.Missed))
	say(p.EstimatedHardware, "estimate")
	return strings.Join(words, ", ")
}

// Confirmed says how the cheapest point fared on fresh draws. It is empty if it did not hold, which is a warning.
func Confirmed(s *plan.Sweep) string {
	if s.Confirmed == nil {
		return ""
	}
	sentence := fmt.Sprintf("It also meets it on %d of %s",
		s.Confirmed.Passed, text.CountOf(s.Confirmed.Draws, "fresh draw"))
	if s.Lucky > 0 {
		sentence += ", unlike " + text.CountOf(s.Lucky, "cheaper point")
	}
	return sentence + "."
}
