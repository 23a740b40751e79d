package reports

import (
	"fmt"
	"slices"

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

// gateFaults gives the first few failed checks as sentences.
func gateFaults(result *gate.Result) []string {
	const shown = 4
	var faults []string
	for i, c := range result.Failures() {
		if i == shown {
			return append(faults, "The table of checks below has more.")
		}
		text := c.Message
		if c.Stream != "" {
			text = fmt.Sprintf("in the stream %s, %s", shorten(c.Stream, 48), text)
		}
		faults = append(faults, capital(shorten(text, maxMessage)+"."))
	}
	return faults
}

// checkPanel lists the targets, and whatever kept the run from being judged.
func checkPanel(result *gate.Result) panel {
	p := panel{Title: "Checks", Table: newTable("check", "result", "finding"), Wide: true}
	if result == nil {
		return p
	}
	for _, c := range result.Checks {
		switch {
		case !c.Passed:
			p.Table.add(c.Title(), "failed", c.Message)
		case c.Group != gate.Evidence:
			p.Table.add(c.Title(), "passed", c.Message)
		}
	}
	return p
}
