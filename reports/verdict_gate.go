package reports

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/reports/gate"
)

// missed tells a check whose figure is on the wrong side of its limit from one that failed for want of data.
func missed(c gate.Check) bool {
	return !c.Passed && c.Value != nil && c.Limit != nil && (c.Unit != "s" || *c.Value > *c.Limit)
}

// gateFailure completes "The run …" for a gate that did not pass.
func gateFailure(result *gate.Result) string {
	if slices.ContainsFunc(result.Checks, missed) {
		return "missed its targets"
	}
	return "cannot show that its targets are met"
}

var checkWords = strings.NewReplacer("ttft", "TTFT", "itl", "inter-token latency", "e2e", "end-to-end time", "_", " ")

// gateFaults says which targets were missed and by how much, and then what kept others from being judged.
func gateFaults(result *gate.Result) []string {
	const shown = 5
	var misses, others []string
	for _, c := range result.Failures() {
		where := ""
		if c.Stream != "" {
			where = " in " + shorten(c.Stream, 48)
		}
		if missed(c) {
			misses = append(misses, fmt.Sprintf("%s%s (%s against %s)", checkWords.Replace(c.Name), where, c.Format(c.Value), c.Format(c.Limit)))
		} else if len(others) < shown {
			others = append(others, sentence(shorten(c.Message, maxMessage)))
		}
	}
	if len(misses) == 0 {
		return others
	}
	if len(misses) > shown {
		misses = append(misses[:shown], count(len(misses)-shown)+" more")
	}
	return append([]string{"It missed on " + list(misses) + "."}, others...)
}

// checkPanel lists the targets, and whatever kept the run from being judged.
func checkPanel(result *gate.Result) panel {
	p := panel{Title: "Checks", Table: newTable("check", "result", "finding")}
	if result == nil {
		return p
	}
	for _, c := range result.Checks {
		switch {
		case !c.Passed:
			p.Table.add(c.Title(), "✗\u00a0failed", c.Message)
		case c.Group != gate.Evidence:
			p.Table.add(c.Title(), "✓\u00a0passed", c.Message)
		}
	}
	return p
}
