package reports

import (
	"encoding/csv"
	"io"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/model/observe"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/gate"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/terminal"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// Plain makes s safe to print as one line of a terminal or a log. Line breaks and tabs become spaces.
// Other control characters, the marks that reorder text, and invalid bytes are shown as escapes.
func Plain(s string) string { return text.Plain(s) }

// WriteTable writes rows in aligned columns, under header unless that is nil. Every cell passes through [Plain].
func WriteTable(w io.Writer, header []string, rows [][]string) error {
	t := text.Table{Header: header, Rows: rows}
	return write(w, t.String())
}

// WriteWarnings writes each distinct warning as a wrapped paragraph. The other writers of text leave warnings to it,
// since they go to stderr.
func WriteWarnings(w io.Writer, warnings []record.Warning) error {
	return write(w, terminal.Warnings(warnings))
}

// WriteSummary writes a run's outcomes, latencies and throughput under title, and says whether they were measured
// or predicted.
func WriteSummary(w io.Writer, title string, s record.Summary) error {
	return write(w, terminal.Summary(title, &s))
}

// WriteComparison writes predicted beside measured, with the prediction's error.
func WriteComparison(w io.Writer, measured, predicted record.Summary) error {
	return write(w, metric.Comparison(&measured, &predicted).String())
}

// WriteFit writes a fit's estimates, and each run beside its replay.
func WriteFit(w io.Writer, f *model.Fitted) error { return write(w, terminal.Fit(f)) }

// WriteObservation writes what production showed, and how well its replay matches.
func WriteObservation(w io.Writer, o *observe.Observation) error {
	return write(w, terminal.Observation(o))
}

// WritePrediction writes what a prediction adds to its summary: the intervals, and what the server did.
func WritePrediction(w io.Writer, p *model.Prediction) error { return write(w, terminal.Prediction(p)) }

// WriteClosedForm writes the textbook view of the named load, with the arithmetic behind each figure. It starts with
// an empty line, and writes nothing for nil.
func WriteClosedForm(w io.Writer, name string, c *model.ClosedForm) error {
	if c == nil {
		return nil
	}
	return write(w, terminal.ClosedForm(name, c))
}

// WritePlan writes the flags, the reasons for them, and then the evidence.
func WritePlan(w io.Writer, a *plan.Advice) error { return write(w, terminal.Plan(a)) }

// WriteSizing writes the verdict, how to run the best fleet, and then the other options.
func WriteSizing(w io.Writer, s *fleet.Sizing) error { return write(w, terminal.Sizing(s)) }

// WriteSweep writes one row for each point, and says which is the cheapest that meets the SLO.
func WriteSweep(w io.Writer, s *plan.Sweep) error { return write(w, terminal.Sweep(s)) }

// WriteSweepCSV writes one row for each point, with times in seconds and rates from 0 to 1.
func WriteSweepCSV(w io.Writer, s *plan.Sweep) error {
	return csv.NewWriter(w).WriteAll(terminal.SweepCSV(s))
}

// WriteCurve writes the hit rate at each cache size, and where more stops paying.
func WriteCurve(w io.Writer, c *plan.Curve) error { return write(w, terminal.Curve(c)) }

// WriteCurveCSV writes one row for each cache size. The GB columns are 0 without a model.
func WriteCurveCSV(w io.Writer, c *plan.Curve) error {
	return csv.NewWriter(w).WriteAll(terminal.CurveCSV(c))
}

// WriteGate writes the verdict, the reason for each failure, and the figures.
func WriteGate(w io.Writer, r *gate.Result) error { return write(w, terminal.Gate(r)) }

// WriteGateMarkdown writes what [WriteGate] does, and the warnings, for a CI job's summary.
func WriteGateMarkdown(w io.Writer, r *gate.Result) error { return write(w, terminal.GateMarkdown(r)) }

// WriteGateJUnit writes one test case for each check.
func WriteGateJUnit(w io.Writer, r *gate.Result) error {
	document, err := terminal.GateJUnit(r)
	if err != nil {
		return err
	}
	return write(w, document)
}

func write(w io.Writer, s string) error {
	_, err := io.WriteString(w, s)
	return err
}
