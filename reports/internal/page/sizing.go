package page

import (
	"strings"

	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
)

func (d *document) addSizing(s *fleet.Sizing, goals plot.Goals) {
	v := verdict{Tone: toneIf(s.Feasible && s.Trusted), Status: "Fleet"}
	v.Headline, v.Sentences = splitVerdict(s.Verdict)
	options := section{Title: "Options", Intro: "All figures in this part are predictions."}
	options.addNotes("Ruled out", metric.RuledOut(s))
	if !s.Trusted {
		v.Status = "Not to be relied on: measure first"
	}
	if best := s.Best; best != nil {
		v.Items, v.Flags = best.Steps, flagBlocks(best.Flags)
		v.Figures = keyFigures(&best.Predicted, goals, ", predicted")
		options.Before = panels(
			panel{Title: "The cheapest fleets", Table: metric.Options(s), Note: metric.OptionsNote},
			panel{Title: "With more users", Table: metric.Growth(s)},
		)
		if best.Measure != "" {
			d.Commands = append(d.Commands, commandBlock{"To measure that hardware", []string{best.Measure}})
		}
		for i := range s.Options {
			o := &s.Options[i]
			d.Commands = append(d.Commands,
				commandBlock{"Overrides for " + o.Name, []string{metric.SetArguments(o.Set)}})
		}
	}
	d.Verdicts = append(d.Verdicts, v)
	d.add(options)
	if a := s.Autoscaler; a != nil {
		scaling := section{Title: "Autoscaling", Intro: a.Verdict}
		days := panel{Title: "Ways to run the fleet", Table: metric.Days(a)}
		if a.Recommended {
			days.Note = metric.Rule(a)
			d.Commands = append(d.Commands, commandBlock{"The query to scale on", []string{a.Query}})
		}
		scaling.Before = panels(days)
		scaling.addCharts(plot.Scaling(a)...)
		d.add(scaling)
	}
}

// splitVerdict makes a headline of the first sentence.
func splitVerdict(verdict string) (headline string, rest []string) {
	if first, others, several := strings.Cut(verdict, ". "); several {
		return first + ".", []string{others}
	}
	return verdict, nil
}
