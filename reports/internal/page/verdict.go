package page

import (
	"slices"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// verdict is the first screen, for a reader who will go no further. A page has one.
type verdict struct {
	Tone      tone
	Status    string
	Headline  string
	Sentences []string // what happened
	Items     []string // a list that follows them

	Why, Change, Gain, Cost, Trust answer
	Figures                        []keyFigure

	// result is what happened, once a doubt has taken its place.
	result answer
}

// tone is a class of the style sheet.
type tone string

const (
	toneGood    tone = "good"
	toneBad     tone = "bad"
	toneWary    tone = "wary"
	toneNeutral tone = "neutral"
)

func toneIf(good bool) tone {
	if good {
		return toneGood
	}
	return toneBad
}

// Sign says what the colour does, for those who cannot see that.
func (t tone) Sign() string {
	return map[tone]string{toneGood: "✓", toneBad: "✗", toneWary: "!"}[t]
}

// answer is what a verdict says to one question.
type answer struct {
	Question  string
	Sentences []string
	Commands  []commandBlock
}

func (a *answer) say(sentences ...string) {
	a.Sentences = slices.DeleteFunc(append(a.Sentences, sentences...), func(s string) bool { return s == "" })
}

// Answers lists those that say something.
func (v verdict) Answers() (answers []answer) {
	add := func(question string, a answer) {
		if a.Question = question; len(a.Sentences)+len(a.Commands) > 0 {
			answers = append(answers, a)
		}
	}
	add("Result", v.result)
	add("Why", v.Why)
	add("What to change", v.Change)
	add("What it gains", v.Gain)
	add("What it costs", v.Cost)
	add("How far to trust it", v.Trust)
	return answers
}

// distrust puts a doubt before all else.
func (v *verdict) distrust(headline string, reasons ...string) {
	v.result.say(slices.Concat([]string{v.Headline}, v.Sentences, v.Items)...)
	v.Status, v.Headline, v.Sentences, v.Items = "Not to be relied on: measure first", headline, reasons, nil
	if v.Tone != toneBad {
		v.Tone = toneWary
	}
	if len(v.Change.Commands) > 0 {
		v.Change.Sentences = slices.Insert(v.Change.Sentences, 0, "Test this before you rely on it.")
	}
}

type keyFigure struct{ Name, Value, Note string }

var (
	// headline is what a verdict shows of a summary, and overview what a table of several summaries shows of each.
	headline = metric.Set{
		metric.TTFTP50, metric.TTFTP99, metric.Rejected, metric.Abandoned, metric.Failed, metric.HitRate,
	}
	overview = metric.Set{
		metric.TTFTP50, metric.TTFTP99, metric.Rejected, metric.Abandoned, metric.Failed,
		metric.Goodput, metric.FinalGoodput, metric.HitRate,
	}
)

func keyFigures(s *record.Summary, goals plot.Goals, suffix string) (figures []keyFigure) {
	for _, m := range headline.WorthShowing(s) {
		f := keyFigure{Name: text.Capital(m.Name) + suffix, Value: m.Text(s)}
		if limit, set := goals.For(m); set {
			f.Note = "target " + m.Format(limit)
		}
		figures = append(figures, f)
	}
	return figures
}
