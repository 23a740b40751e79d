package page

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// runsVerdict tells of the runs, with the plan's advice if there is one. Changes are those of a trend.
func (p *Page) runsVerdict(runs []run, changes []string) verdict {
	// The run that most needs explaining gives the cause.
	subject := runs[max(slices.IndexFunc(runs[:min(len(runs), mostDetailedRuns)], run.failed), 0)]
	v := subject.verdict()
	if len(runs) > 1 {
		v = comparisonVerdict(runs, changes)
		v.Why.say("In " + subject.name() + ":")
	}
	v.Why.say(diagnose(subject.Run).causes()...)
	if len(v.Why.Sentences) == 1 && len(runs) > 1 {
		v.Why = answer{}
	}
	v.Trust.say(subject.basis())

	var warnings []record.Warning
	for _, r := range runs {
		warnings = append(warnings, r.warnings()...)
	}
	switch i := slices.IndexFunc(runs, mismatched); {
	case i >= 0:
		runs[i].disown(&v, billOf(p.Deployment))
		v.Trust.say(assumptions(warnings)...)
	case p.Plan != nil:
		p.adviseAfterRuns(&v, warnings)
	default:
		subject.suggest(&v, billOf(cmp.Or(p.Deployment, subject.deployment())))
		v.Trust.say(assumptions(warnings)...)
	}
	return v
}

// failed reports whether the run misses a target, or has none and is bad by any standard.
func (r run) failed() bool {
	if r.gate != nil {
		return slices.ContainsFunc(r.gate.Checks, missedCheck)
	}
	_, failure := diagnose(r.Run).failure()
	return failure != ""
}

// verdict says what happened in a page's only run.
func (r run) verdict() verdict {
	v := verdict{
		Tone: toneNeutral, Status: text.Capital(r.Origin()), Headline: whatUsersGot(&r.Summary),
		Figures: keyFigures(&r.Summary, r.Goals, ""),
	}
	if r.gate != nil {
		v.Sentences = append([]string{v.Headline}, gateFaults(r.gate)...)
		v.Tone, v.Headline = toneIf(r.gate.Passed), "This run "+gateOutcome(r.gate)+"."
		v.Status += ": " + gateOutcome(r.gate)
		if !r.gate.Passed && !r.failed() {
			v.Tone = toneWary
		}
	} else if status, failure := diagnose(r.Run).failure(); failure != "" {
		v.Sentences = []string{v.Headline}
		v.Tone, v.Status, v.Headline = toneBad, v.Status+": "+strings.ToLower(status), failure
	}
	if !r.Complete {
		v.Sentences = slices.Insert(v.Sentences, 0, "The run is incomplete, so these figures cover only a part of it.")
	}
	return v
}

// basis says how far the run, and its replay, can be taken.
func (r run) basis() string {
	if r.Kind == record.Predicted {
		d := r.deployment()
		return strings.Join(append([]string{basisOf(d)}, gapsOf(d, nil, &r.Summary)...), " ")
	}
	words := r.provenance()
	if interval, ok := metric.TTFTP99.Interval(r.Prediction); ok && r.Summary.TTFT.Count > 0 {
		words += fmt.Sprintf(" For the same requests, the model predicts a p99 of %s (%s to %s) with %s rejected.",
			metric.TTFTP99.Text(&r.Prediction.Summary), text.Seconds(interval[0]), text.Seconds(interval[1]),
			units.Share(r.Prediction.RejectedRate))
	}
	return words
}

// suggest answers for a run that has no plan.
func (r run) suggest(v *verdict, fleet bill) {
	s := &r.Summary
	v.Cost.say(fleet.stated("The present fleet is ")...)
	words := []string{"spillway", "plan", cmp.Or(r.path, r.Label)}
	if len(r.Verdict) == 0 {
		words = append(words, "--set", "slo.ttft_p99=5s")
	}
	switch {
	case r.gate == nil && !r.failed():
		v.Change.say("The run has no targets, so nothing was judged. Add some, such as --set slo.ttft_p99=5s.")
	case r.gate != nil && r.gate.Passed:
		v.Change.say("Nothing, at this load.")
		v.Gain.say(gainOver(nil, s, servedInTime))
	case !r.failed():
		v.Change.say("Make a run that can be judged, as said above.")
	case diagnose(r.Run).erred():
		v.Change.say("Mend the errors first, as no limit or cache will. Their messages are under the figures below.")
		v.Gain.say("Up to " + text.CountOf(s.Final.Outcomes.Failed, "request") + " that failed.")
	default:
		title := "To find the settings or the GPUs that would serve this load"
		if len(r.Verdict) == 0 {
			title += ", with your own target"
		}
		v.Change.Commands = []commandBlock{command(title, words...)}
		v.Gain.say("Unknown until it is planned.")
		if lost := s.Final.Requests - inTime(s); lost > 0 {
			v.Gain.say(fmt.Sprintf("At stake are the %s of %s that were late or lost.",
				units.Count(lost), text.CountOf(s.Final.Requests, "request")))
		}
	}
}

// adviseAfterRuns adds the plan, whose own standing must not read as a second verdict.
func (p *Page) adviseAfterRuns(v *verdict, warnings []record.Warning) {
	a := p.Plan
	if len(a.Missed) > 0 && v.Tone == toneGood {
		v.Tone, v.Status = toneWary, "Met, but not expected to hold"
		v.Headline = strings.TrimSuffix(v.Headline, ".") + ", but the model does not expect that to hold."
	}
	if !a.Feasible {
		v.Change.say(standingOf(a))
	}
	p.advise(v)
	if !slices.ContainsFunc(p.Runs, func(r RunResult) bool { return r.Run.Kind == record.Predicted }) {
		v.Trust.say(strings.Replace(basisOf(p.Deployment), "This", "The advice", 1))
	}
	v.Trust.say(assumptions(slices.Concat(warnings, a.Warnings), doubtCodes...)...)
	if !a.Trusted {
		v.distrust("The advice cannot be trusted.", a.Story.Doubts...)
	}
}

// mismatch says how the run's replay misses it, and is empty if it does not or there is none.
func (r run) mismatch() string {
	if r.Prediction == nil {
		return ""
	}
	return slo.Mismatch(&r.Summary, &r.Prediction.Summary, r.Goals.TTFT())
}

func mismatched(r run) bool { return r.mismatch() != "" }

// disown opens with a replay that misses its run, and gives none of the model's advice.
func (r run) disown(v *verdict, fleet bill) {
	opening, figures, _ := strings.Cut(r.mismatch(), ": ")
	if r.Number > 0 {
		opening = "The model does not match the run " + r.ShortLabel()
	}
	v.distrust(opening+".", text.Capital(figures), "What was measured stands, but no prediction on this page does.")
	v.Change.say("Nothing on the server yet. Check that the deployment has the settings of this run.")
	v.Change.Commands = []commandBlock{
		command("Or fit the server again", "spillway", "fit", cmp.Or(r.path, r.Label), "--out", "fitted.yaml"),
	}
	v.Gain.say("Unknown until the model matches.")
	v.Cost.say(fleet.stated("The present fleet is ")...)
}

// title says what was run.
func (r run) title() string {
	s := &r.Summary
	words := text.CountOf(s.Final.Requests, "request")
	if s.Outcomes.OK > 0 {
		words += " of about " + text.Figure(text.Significant(float64(s.PromptTokens/s.Outcomes.OK), 2)) + " tokens"
	}
	switch {
	case r.Concurrency > 0:
		words += " from " + text.CountOf(r.Concurrency, "client")
	case s.OneBurst:
		words += " at once"
	case s.Duration > 0:
		words += " over " + text.Seconds(s.Duration)
	}
	server := r.Server
	if d := r.deployment(); d != nil {
		server.Engine, server.Model = d.Engine, d.Model
	}
	if on := strings.TrimSpace(server.Engine + " " + server.Model); on != "" {
		words += ", on " + text.Shorten(on, text.LongestName)
	}
	if r.Name == "" {
		return words
	}
	return text.Shorten(r.Name, text.LongestName) + ": " + words
}
