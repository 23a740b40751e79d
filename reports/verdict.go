package reports

import (
	"fmt"
	"strings"

	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
)

// verdict opens the page, for a reader who will go no further.
type verdict struct {
	Tone      string // a class of the style sheet
	Status    string
	Headline  string
	Sentences []string
	Items     []string // a list that follows them
	Flags     []commandBlock
	Figures   []keyFigure
}

const (
	toneGood    = "good"
	toneBad     = "bad"
	toneNeutral = "neutral"
)

type keyFigure struct{ Name, Value, Note string }

func keyFigures(s record.Summary, g goals, suffix string) []keyFigure {
	var figures []keyFigure
	for _, m := range worthShowing([]metric{ttftP50, ttftP99, rejectedRate, abandonedRate, failedRate, hitRate}, s) {
		f := keyFigure{Name: capital(m.name) + suffix, Value: m.text(s)}
		switch {
		case m.name == "TTFT "+g.statistic:
			f.Note = "target " + seconds(g.ttft)
		case m.name == rejectedRate.name && g.capsRejected:
			f.Note = "target " + share(g.rejected)
		}
		figures = append(figures, f)
	}
	return figures
}

// outcomeSentence says in plain words what users of the server got.
func outcomeSentence(s record.Summary) string {
	if s.Requests == 0 {
		return "There are no requests to report."
	}
	noun := "request"
	if s.Final.Requests < s.Requests {
		noun = "attempt"
	}
	parts := []string{count(s.Outcomes.OK) + " served"}
	for _, lost := range []struct {
		n    int
		verb string
	}{
		{s.Outcomes.Rejected, "turned away by the server"}, {s.Outcomes.Abandoned, "given up by the client"}, {s.Outcomes.Failed, "failed"},
	} {
		if lost.n > 0 {
			parts = append(parts, count(lost.n)+" "+lost.verb)
		}
	}
	text := fmt.Sprintf("%s: %s.", countOf(s.Requests, noun), list(parts))
	if len(parts) == 1 {
		text = countOf(s.Requests, noun) + ", all served."
	}
	if s.TTFT.Count > 0 {
		text += fmt.Sprintf(" Half of the answers started within %s, and 99%% within %s.", seconds(s.TTFT.P50), seconds(s.TTFT.P99))
	}
	return text
}

func planVerdict(advice *plan.Advice, g goals) verdict {
	v := verdict{Tone: toneGood, Status: "Advice", Figures: keyFigures(advice.Predicted, g, ", predicted")}
	if !advice.Feasible {
		v.Tone, v.Status = toneBad, "Advice: settings alone cannot meet the targets"
	}
	headline, rest, more := strings.Cut(advice.Verdict, ". ")
	v.Headline = headline
	if more {
		v.Headline, v.Sentences = headline+".", []string{rest}
	}
	for _, remedy := range advice.Remedies {
		v.Items = append(v.Items, remedy.Message)
	}
	if len(v.Items) > 0 {
		v.Sentences = append(v.Sentences, "To meet every target, it would take one of these:")
	}
	router := "Add to the router's command line"
	if len(advice.Flags.Nginx) > 0 {
		v.Flags = []commandBlock{{"Add to nginx, in front of the server", advice.Flags.Nginx}}
		router = "Or, in place of nginx, start the smg router with"
	}
	for _, flags := range []struct {
		title string
		args  []string
	}{
		{router, advice.Flags.Router},
		{"Add to the server's command line", advice.Flags.Server},
		{"Remove from the server's command line", advice.Flags.Remove},
	} {
		if len(flags.args) > 0 {
			v.Flags = append(v.Flags, commandBlock{flags.title, []string{strings.Join(flags.args, " ")}})
		}
	}
	return v
}

func sweepVerdict(g *sweepGrid) verdict {
	v := verdict{Tone: toneNeutral, Status: "Predicted", Headline: countOf(len(g.Points), "combination") + " of settings, compared."}
	if !g.HasSLO {
		v.Sentences = []string{"The scenario sets no targets, so none is marked as good enough."}
		return v
	}
	met := 0
	for i := range g.Points {
		if g.Points[i].MeetsSLO {
			met++
		}
	}
	title := "The cheapest"
	if met > 0 {
		v.Tone = toneGood
		v.Headline = fmt.Sprintf("The targets are met by %s of %s tried.", count(met), countOf(len(g.Points), "combination"))
		if g.CostRule != "" {
			v.Sentences = []string{"Cheapest means: " + strings.TrimSuffix(g.CostRule, ".") + "."}
		}
	} else {
		v.Tone, title = toneBad, "The one that serves the most requests in time"
		v.Headline = fmt.Sprintf("The targets are met by none of the %s tried.", countOf(len(g.Points), "combination"))
	}
	v.Flags = []commandBlock{{title, g.settings(g.focus)}}
	v.Figures = keyFigures(g.at(g.focus).Summary, g.goals, ", predicted")
	return v
}

func runVerdict(run *runView) verdict {
	v := verdict{
		Tone: toneNeutral, Status: capital(run.kind()), Headline: outcomeSentence(run.summary),
		Figures: keyFigures(run.summary, run.goals, ""),
	}
	if run.Gate != nil {
		v.Sentences = append([]string{v.Headline}, gateFaults(run.Gate)...)
		v.Tone, v.Headline = toneGood, "This run met its targets."
		if !run.Gate.Passed {
			v.Tone, v.Headline = toneBad, "This run "+gateFailure(run.Gate)+"."
		}
	}
	if !run.Run.Complete {
		v.Sentences = append(v.Sentences, "The run is incomplete, so these figures cover only a part of it.")
	}
	if text := run.accuracySentence(); text != "" {
		v.Sentences = append(v.Sentences, text)
	}
	return v
}

func (v *runView) accuracySentence() string {
	interval, ok := v.interval(ttftP99)
	if !ok || v.summary.TTFT.Count == 0 {
		return ""
	}
	return fmt.Sprintf("For the same requests, the model predicts a p99 of %s (%s to %s) with %s rejected.",
		ttftP99.text(v.Prediction.Summary), seconds(interval[0]), seconds(interval[1]), share(v.Prediction.RejectedRate))
}

func runsVerdict(runs []*runView) verdict {
	v := verdict{Tone: toneNeutral, Headline: countOf(len(runs), "run") + ", compared."}
	var kinds []string
	judged, passed := 0, 0
	for i, run := range runs {
		kinds = append(kinds, run.kind())
		text := run.shortLabel() + " — " + outcomeSentence(run.summary)
		if !run.Run.Complete {
			text += " It is incomplete."
		}
		switch {
		case run.Gate == nil:
		case run.Gate.Passed:
			judged, passed, text = judged+1, passed+1, text+" It met its targets."
		default:
			judged, text = judged+1, text+" It "+gateFailure(run.Gate)+"."
		}
		if i < maxDetailedRuns {
			v.Sentences = append(v.Sentences, text)
		}
	}
	v.Status = capital(list(distinct(kinds)))
	if judged > 0 {
		v.Tone, v.Headline = toneBad, fmt.Sprintf("Targets were met in %d of the %s that had them.", passed, countOf(judged, "run"))
		if passed == judged {
			v.Tone = toneGood
		}
	}
	return v
}
