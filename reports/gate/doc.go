// Package gate decides whether a run, measured or predicted, meets its SLO and is no worse than a baseline.
//
// Read gate.go for the result and the order of work. There are three groups of check:
//
//   - evidence.go asks whether a run can be judged at all, and workload.go whether two runs can be compared.
//   - slo.go puts intervals and words around the verdict of package slo.
//   - baseline.go compares two runs. allowance.go says how much worse the run may be, with the help of
//     queueing.go, and prefill.go compares the servers' speeds. replies.go looks for a server
//     that does less, and pool.go joins the comparisons with several baselines.
//
// attempts.go and figure.go turn requests into statistics, whose noise package resample measures. Package reports
// writes a Result as text, JUnit or Markdown.
package gate
