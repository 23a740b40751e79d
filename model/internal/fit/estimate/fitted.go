// Package estimate is what every kind of fit shares: which keys are left to be
// estimated (known.go), and how results are written down and graded (draft.go).
package estimate

import (
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/record"
)

// Fitted is a deployment estimated from measurements, with the evidence.
type Fitted struct {
	Deployment *deploy.Deployment `json:"deployment"`
	Estimates  []Estimate         `json:"estimates"`
	// Runs holds each run, and then each total, beside its replay on Deployment. These are those
	// that were fitted, so they show the fit and are no test of it.
	Runs []RunFit `json:"runs"`
	// Unpinned lists the keys of the costs that the evidence leaves in doubt.
	Unpinned []string         `json:"unpinned,omitempty"`
	Notes    []string         `json:"notes,omitempty"` // what else the data showed, in sentences
	Warnings []record.Warning `json:"warnings"`
}

// Estimate is one key that the fit set. Times are in seconds.
type Estimate struct {
	Key   string  `json:"key"`
	Value float64 `json:"value"`
	// Interval holds the value with 90% confidence. It is nil for a value that
	// was counted or searched for.
	Interval *[2]float64 `json:"interval,omitempty"`
}

// RunFit compares a fitted run with its replay.
type RunFit struct {
	Name     string         `json:"name"`
	Measured record.Summary `json:"measured"`
	Fitted   record.Summary `json:"fitted"`
}
