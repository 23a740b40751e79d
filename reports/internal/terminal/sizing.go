package terminal

import (
	"fmt"
	"strings"

	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Sizing is the verdict, how to run the best fleet, and then the others.
func Sizing(s *fleet.Sizing) string {
	out := blocks{paragraph(s.Verdict)}
	if best := s.Best; best != nil {
		if best.Measure != "" {
			out.add("To measure that hardware", "  "+text.Plain(best.Measure)+"\n")
		}
		out.add("The fleet", bulleted(best.Steps))
		out = append(out, flagBlocks(best.Flags, s.Trusted)...)
		out.add("Options (predicted)", metric.Options(s).String()+
			text.Wrap("  ", strings.TrimSpace(metric.OptionsNote+" "+spreadOfRuns("the best", best.Interval))))
		out.add("To predict or plan an option, add", overridesOf(s.Options))
		out.add("With more users", metric.Growth(s).String())
	}
	out.add("Ruled out", bulleted(metric.RuledOut(s)))
	if a := s.Autoscaler; a != nil {
		body := text.Wrap("  ", a.Verdict) + metric.Days(a).String()
		if a.Recommended {
			body += "  " + text.Plain(a.Query) + "\n" + text.Wrap("  ", metric.Rule(a))
		}
		out.add(fmt.Sprintf("Autoscaling, for the option %q", text.Plain(s.Options[a.Option].Name)), body)
	}
	return strings.Join(out, "\n")
}

func overridesOf(options []fleet.Option) (list string) {
	for i := range options {
		list += withOverrides(options[i].Name, options[i].Set)
	}
	return list
}
