package page

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// whatUsersGot tells a summary in plain words.
func whatUsersGot(s *record.Summary) string {
	if s.Requests == 0 {
		return "There are no requests to report."
	}
	words := outcomesOf(s.Requests, s.Final.Requests, s.Outcomes)
	if s.TTFT.Count > 0 {
		words += fmt.Sprintf(" Half of the answers started within %s, and 99%% within %s.",
			text.Seconds(s.TTFT.P50), text.Seconds(s.TTFT.P99))
	}
	return words
}

func outcomesOf(attempts, requests int, o record.Outcomes) string {
	sent := text.CountOf(attempts, "request")
	if retried := requests > 0 && requests < attempts; retried {
		sent = text.CountOf(attempts, "attempt")
	}
	ends := []string{units.Count(o.OK) + " served"}
	addLoss := func(n int, how string) {
		if n > 0 {
			ends = append(ends, units.Count(n)+" "+how)
		}
	}
	addLoss(o.Rejected, "turned away by the server")
	addLoss(o.Abandoned, "given up by the client")
	addLoss(o.Failed, "failed")
	if len(ends) == 1 {
		return sent + ", all served."
	}
	return sent + ": " + text.List(ends) + "."
}

func inTime(s *record.Summary) int {
	return int(math.Round(s.Final.Goodput * float64(s.Final.Requests)))
}

// What goodput counts, with targets and without.
const (
	servedInTime = "served in time"
	servedAtAll  = "served, however late"
)

func servedIf(hasSLO bool) string {
	if hasSLO {
		return servedInTime
	}
	return servedAtAll
}

// gainOver counts the requests that are so served, before a change and after it. Before may be nil.
func gainOver(before, after *record.Summary, served string) string {
	words := fmt.Sprintf("%s of %s (%s) are %s", units.Count(inTime(after)),
		text.CountOf(after.Final.Requests, "request"), units.Share(after.Final.Goodput), served)
	if before == nil {
		return words + "."
	}
	switch more := inTime(after) - inTime(before); {
	case more > 0:
		return fmt.Sprintf("%s, which is %s more than now.", words, units.Count(more))
	case more < 0:
		return fmt.Sprintf("%s, which is %s fewer than now.", words, units.Count(-more))
	}
	return words + ", as many as now."
}

// missed names each target that is missed, with its figure.
func missed(misses []plan.Miss) string {
	const shown = 3
	targets := slices.Collect(slo.All())
	var clauses []string
	for _, m := range misses[:min(len(misses), shown)] {
		i := slices.IndexFunc(targets, func(t *slo.Target) bool { return t.Key == m.Key })
		if i < 0 {
			clauses = append(clauses, "serving anything at all")
			continue
		}
		what, write := targets[i].Label, units.Share
		if targets[i].Unit == slo.Seconds {
			write = text.Seconds
		}
		if m.Stream != "" {
			what += " in " + text.Shorten(m.Stream, text.LongestName)
		}
		if m.Value == 0 && !targets[i].Floor { // the run was cut short
			clauses = append(clauses, what)
		} else {
			clauses = append(clauses, fmt.Sprintf("%s (%s against %s)", what, write(m.Value), write(m.Target)))
		}
	}
	if more := len(misses) - shown; more > 0 {
		clauses = append(clauses, units.Count(more)+" more")
	}
	return text.List(clauses)
}

var bottlenecks = map[string]string{
	"prefill": "Most of the server's time goes on prefill, the reading of prompts.",
	"decode":  "Most of the server's time goes on decoding, the writing of replies.",
	"kv":      "Requests wait for room in the KV pool, the GPU memory that holds their text.",
	"slots":   "Requests wait for a slot, as the server runs only so many at once.",
}

// firstSentence splits a paragraph, for a headline.
func firstSentence(paragraph string) (first string, rest []string) {
	if first, others, several := strings.Cut(paragraph, ". "); several {
		return first + ".", []string{others}
	}
	return paragraph, nil
}

func asSentence(message string) string { return text.Sentence(text.Shorten(message, longestMessage)) }
