package page

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/reports/gate"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// gateOutcome completes "The run …".
func gateOutcome(result *gate.Result) string {
	switch {
	case result.Passed:
		return "met its targets"
	case slices.ContainsFunc(result.Checks, missedCheck):
		return "missed its targets"
	}
	return "cannot show that its targets are met"
}

func missedCheck(c gate.Check) bool { return c.Missed() }

// gateFaults says which targets were missed and by how much, and then what kept others from being judged.
func gateFaults(result *gate.Result) []string {
	const shown = 5 // of each; the panel of checks has them all
	var misses, others []string
	for _, c := range result.Failures() {
		if c.Missed() {
			misses = append(misses, miss(c))
		} else if len(others) < shown {
			others = append(others, asSentence(c.Message))
		}
	}
	if len(misses) == 0 {
		return others
	}
	if more := len(misses) - shown; more > 0 {
		misses = append(misses[:shown], units.Count(more)+" more")
	}
	return append([]string{"It missed on " + text.List(misses) + "."}, others...)
}

var checkWords = strings.NewReplacer("ttft", "TTFT", "itl", "inter-token latency", "e2e", "end-to-end time", "_", " ")

func miss(c gate.Check) string {
	what := checkWords.Replace(c.Name)
	if c.Stream != "" {
		what += " in " + text.Shorten(c.Stream, text.LongestName)
	}
	return fmt.Sprintf("%s (%s against %s)", what, c.Format(c.Value), c.Format(c.Limit))
}

// checksPanel lists the targets, and whatever kept the run from being judged.
func checksPanel(result *gate.Result) panel {
	if result == nil {
		return panel{}
	}
	t := text.NewTable("check", "result", "finding")
	for _, c := range result.Checks {
		switch {
		case !c.Passed:
			t.Add(c.Title(), "✗\u00a0failed", c.Message)
		case c.Group != gate.Evidence:
			t.Add(c.Title(), "✓\u00a0passed", c.Message)
		}
	}
	return panel{Title: "Checks", Table: t}
}
