package plan

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
)

// verdict is the answer in a few sentences: whether the SLO holds, what the advice gains, and what overload does.
func (f *findings) verdict(a *Advice) (Story, string) {
	if !f.searches() {
		whole := "The scenario sets no TTFT target, so no limit is advised: add one, such as --set slo.ttft_p99=30s. " +
			sentences(f.standing(), "On this scenario "+result(&a.Predicted)+".")
		return Story{Standing: whole}, whole
	}
	outOfReach := ""
	if len(a.Missed) > 0 && a.Headroom.MaxBurst+a.CurrentHeadroom.MaxBurst == 0 {
		outOfReach = "Even one request on an idle server is too slow."
	}
	s := Story{Standing: sentences(f.standing(), outOfReach), InOverload: f.inOverload()}
	return s, sentences(s.Standing, f.gain(a), s.InOverload)
}

func (f *findings) standing() string {
	v := f.winner.Own().Verdict
	unmeasured, lacking := evaluate.Unmeasured(v)
	switch {
	case v.Missed():
		return f.whyMissed(evaluate.Missed(v))
	case lacking:
		return "No target is missed, but the scenario cannot show that the SLO holds. " +
			capital(evaluate.Need(unmeasured)) + "."
	case !slo.Any(f.Scenario) && f.searches():
		return "The scenario sets no TTFT target, so the advice only keeps waits under the clients' time-out."
	case !slo.Any(f.Scenario):
		return ""
	case f.Meets(f.Now) && f.tier.Starts():
		return "The SLO is met already."
	default:
		return "The SLO can be met."
	}
}

// gain compares the advice with the present settings.
func (f *findings) gain(a *Advice) string {
	goodput := func(s *record.Summary) string { return units.Share(s.Final.Goodput) }
	if len(a.Set) == 0 {
		return fmt.Sprintf("Change nothing: goodput is %s, and no other settings do better.", goodput(&a.Current))
	}
	move := func(from, to *record.Summary) string {
		if goodput(from) == goodput(to) {
			return "stays at " + goodput(to)
		}
		return "goes from " + goodput(from) + " to " + goodput(to)
	}
	return fmt.Sprintf("With these settings goodput %s on this scenario, and %s in sustained overload.",
		move(&a.Current, &a.Predicted), move(&a.CurrentOverload, &a.Overload))
}

func (f *findings) inOverload() string {
	bound := f.winner.Bound(f.Full)
	switch {
	case f.keeps():
		return "The latency targets hold however long an overload lasts."
	case lever.Leaks(f.winner.Deployment):
		return "The cap of " + f.router().Title + " leaks, so in a long overload waits grow without end."
	case !f.winner.Stress().Sheds():
		return "Nothing bounds the queue, so in an overload waits grow until clients give up."
	case bound.Ratio <= 1:
		return "In overload, clients give up on some of the requests that are let in, or those fail."
	default:
		return fmt.Sprintf("In overload or on a slow run, %s%s can reach %s, against a target of %s.",
			evaluate.NameOf(bound.Target.Statistic), evaluate.InStream(bound.Target.Stream),
			seconds(bound.Seconds()), seconds(bound.Target.Seconds))
	}
}

// result is what clients see.
func result(s *record.Summary) string {
	shed := "nothing is rejected"
	if s.Outcomes.Rejected > 0 {
		shed = units.Share(s.RejectedRate) + " of " + evaluate.Counted(s) + " are rejected"
	}
	text := "p99 TTFT is " + seconds(s.TTFT.P99) + " and " + shed
	if s.Outcomes.Failed > 0 {
		text += ", and " + units.Share(s.FailedRate) + " fail"
	}
	return text
}

func (f *findings) whyMissed(misses []slo.Finding) string {
	clauses := make([]string, len(misses))
	for i, miss := range misses {
		clauses[i] = evaluate.DescribeMiss(miss, &f.winner.Own().Summary)
	}
	return "No settings meet the whole SLO. With the best, " + strings.Join(clauses, ", and ") + "."
}

func seconds(s float64) string { return units.Seconds(s) }

// about writes a count to two significant figures.
func about(n float64) string {
	digits := int(math.Log10(max(n, 1))) + 1
	return units.Count(int64(math.Round(round(n, min(0, 2-digits)))))
}

func plainNumber(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

func capital(s string) string { return strings.ToUpper(s[:1]) + s[1:] }

func withoutEmpty(texts []string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

func sentences(texts ...string) string { return strings.Join(withoutEmpty(texts), " ") }
