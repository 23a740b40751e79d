package reports

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/spillway-llm/spillway/reports/gate"
)

// WriteGate writes the verdict, the reason for each failure, and the figures. It leaves
// the warnings to [WriteWarnings].
func WriteGate(w io.Writer, r *gate.Result) error {
	var b strings.Builder
	b.WriteString(wrap("", gateHeadline(r)))
	for _, c := range r.Failures() {
		b.WriteString(wrap("  - ", gateFinding(c)))
	}
	for _, t := range gateTables(r) {
		b.WriteString("\n" + t.text())
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// WriteGateMarkdown writes what [WriteGate] does, and the warnings, for a CI job's summary.
func WriteGateMarkdown(w io.Writer, r *gate.Result) error {
	var b strings.Builder
	b.WriteString("### " + markdownText(gateHeadline(r)) + "\n")
	bullets := func(lines []string) {
		if len(lines) > 0 {
			b.WriteString("\n- " + strings.Join(lines, "\n- ") + "\n")
		}
	}
	var failures, warnings []string
	for _, c := range r.Failures() {
		failures = append(failures, markdownText(gateFinding(c)))
	}
	bullets(failures)
	for _, t := range gateTables(r) {
		b.WriteString("\n" + markdownRow(t.Header) + "|" + strings.Repeat(" --- |", len(t.Header)) + "\n")
		for _, row := range t.Rows {
			b.WriteString(markdownRow(row))
		}
	}
	for _, warning := range r.Warnings {
		warnings = append(warnings, "Warning: "+markdownText(warning.Message))
	}
	bullets(warnings)
	_, err := io.WriteString(w, b.String())
	return err
}

func markdownRow(cells []string) string {
	row := "|"
	for _, cell := range cells {
		row += " " + markdownText(cell) + " |"
	}
	return row + "\n"
}

// markdownMarks also breaks what GitHub and GitLab would make into links and mentions,
// which they do after reading escapes, with a word joiner.
var markdownMarks = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`, "~", `\~`, "#", `\#`, "$", `\$`,
	"&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@&#8288;", "://", ":&#8288;//", "www.", "www&#8288;.",
)

func markdownText(s string) string { return markdownMarks.Replace(Plain(s)) }

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Cases    []junitCase `xml:"testcase"`
	Warnings string      `xml:"system-err,omitempty"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitFailure `xml:"failure"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"` // GitLab shows this, and Jenkins the attribute
}

// WriteGateJUnit writes one test case for each check.
func WriteGateJUnit(w io.Writer, r *gate.Result) error {
	suite := junitSuite{Name: Plain("spillway gate: " + gateSubject(r)), Tests: len(r.Checks), Failures: len(r.Failures())}
	for _, c := range r.Checks {
		// CI servers tell cases apart by class and name alone, also across files.
		test, message := junitCase{Name: Plain(c.Title()), Class: Plain("spillway." + r.Name + "." + string(c.Group))}, Plain(c.Message)
		if c.Passed {
			test.Output = message
		} else {
			test.Failure = &junitFailure{message, message}
		}
		suite.Cases = append(suite.Cases, test)
	}
	for _, warning := range r.Warnings {
		suite.Warnings += "warning: " + Plain(warning.Message) + "\n"
	}
	document, err := xml.MarshalIndent(struct {
		XMLName  xml.Name   `xml:"testsuites"`
		Tests    int        `xml:"tests,attr"`
		Failures int        `xml:"failures,attr"`
		Suite    junitSuite `xml:"testsuite"`
	}{Tests: suite.Tests, Failures: suite.Failures, Suite: suite}, "", "  ")
	if err != nil {
		return fmt.Errorf("writing JUnit: %w", err)
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, document)
	return err
}

func gateSubject(r *gate.Result) string {
	return strings.TrimSpace(fmt.Sprintf("%s run %s", r.Kind, r.Name))
}

func gateHeadline(r *gate.Result) string {
	if r.Passed {
		return fmt.Sprintf("Gate passed: the %s meets all %d checks", gateSubject(r), len(r.Checks))
	}
	return fmt.Sprintf("Gate failed: the %s fails %d of %d checks", gateSubject(r), len(r.Failures()), len(r.Checks))
}

func gateFinding(c gate.Check) string {
	if c.Stream == "" {
		return c.Message
	}
	return "stream " + c.Stream + ": " + c.Message
}

// gateTables holds the checks that have figures.
func gateTables(r *gate.Result) (tables []*table) {
	slo := newTable("SLO", "result", "value", "limit", "90% interval")
	baseline := newTable("Against the baseline", "result", "value", "limit", "baseline")
	for _, c := range r.Checks {
		result, interval := "FAIL", ""
		if c.Passed {
			result = "pass"
		}
		if i := c.Interval; i != nil {
			interval = c.Format(&i[0]) + " to " + c.Format(&i[1])
		}
		switch c.Group {
		case gate.SLO:
			slo.add(c.Title(), result, c.Format(c.Value), c.Format(c.Limit), interval)
		case gate.Baseline:
			baseline.add(c.Title(), result, c.Format(c.Value), c.Format(c.Limit), c.Format(c.Baseline))
		case gate.Evidence:
		}
	}
	for _, t := range []*table{slo, baseline} {
		if len(t.Rows) > 0 {
			tables = append(tables, t)
		}
	}
	return tables
}
