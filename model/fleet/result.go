package fleet

import (
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
)

// Sizing is what [Size] recommends for one scenario.
type Sizing struct {
	// Feasible says that a gate would pass the prediction for Best.
	Feasible bool `json:"feasible"`
	// Trusted is false when Best rests on something that is not known. Verdict then opens with it.
	Trusted bool `json:"trusted"`
	// Verdict is the answer in a few sentences.
	Verdict string `json:"verdict"`
	// Doubts are the sentences with which it opens if it is not trusted.
	Doubts []string `json:"-"`
	// Best is the first of Options, which are the cheapest first. It is nil if no fleet meets the SLO.
	Best    *Option  `json:"best"`
	Options []Option `json:"options"`
	// RuledOut says what else was considered, and why it is no option.
	RuledOut []RuledOut `json:"ruled_out"`
	Present  Present    `json:"present"`
	// Growth is the fleet of the best kind for more users.
	Growth []GrowthPoint `json:"growth"`
	// Autoscaler is set if [Options.Autoscale] asks for it, and there is a colocated fleet with one pool to scale.
	Autoscaler *Autoscaler      `json:"autoscaler"`
	Warnings   []record.Warning `json:"warnings"`
	// Choices are all that was considered, for a report in which the reader moves among them. Options come first.
	// It is empty if there is no Best.
	Choices []Choice `json:"-"`
}

// Bill is what a fleet takes. Its costs are in the user's currency, and nil without a price.
type Bill struct {
	GPUs         int      `json:"gpus"`
	CostPerHour  *float64 `json:"cost_per_hour"`
	CostPerMonth *float64 `json:"cost_per_month"` // of 730 hours
}

// Option is a fleet that meets the SLO.
type Option struct {
	// Name describes it in a few words.
	Name string `json:"name"`
	// Set holds every override of the deployment that makes this fleet.
	Set []string `json:"set"`
	// Replicas counts the servers of all pools; in PD mode, those that prefill.
	Replicas       int `json:"replicas"`
	DecodeReplicas int `json:"decode_replicas,omitempty"`
	Bill
	// CostPerMillionTokens is over the prompts and the replies of the scenario, and the next over the replies alone.
	CostPerMillionTokens       *float64 `json:"cost_per_million_tokens"`
	CostPerMillionOutputTokens *float64 `json:"cost_per_million_output_tokens"`
	// Saving is a share of the present fleet's cost, or with no price of its GPUs. It is below 0 if this takes more.
	Saving float64 `json:"saving"`

	// Flags hold only what must change, and Steps the rest in words.
	Flags plan.Flags `json:"flags"`
	Steps []string   `json:"steps"`
	// Predicted is the scenario's own draw, which predict shows too.
	Predicted record.Summary `json:"predicted"`
	// Interval spans 90% of other draws. Only the best has one, and only if the scenario is small enough to repeat.
	Interval *sim.Interval `json:"interval,omitempty"`
	// Decided is the target that the next smaller fleet misses. It is nil if there is none smaller. Its value is 0 if
	// the scenario is too large to run to the end for it.
	Decided *plan.Miss `json:"decided"`
	// Confirmed counts the fresh draws that it met, on a server as slow as the fit allows.
	Confirmed plan.Confirmation `json:"confirmed"`
	// EstimatedHardware says that the costs were not measured on this GPU and TP, and Measure is the command
	// that would.
	EstimatedHardware bool   `json:"estimated_hardware"`
	Measure           string `json:"measure,omitempty"`
	// Warnings are about this option alone.
	Warnings []record.Warning `json:"warnings"`
}

// RuledOut is a kind of fleet that is not among the options.
type RuledOut struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Present is the deployment as it was given.
type Present struct {
	Name string `json:"name"`
	Bill
	// MeetsSLO holds it to the same margin as the options.
	MeetsSLO bool `json:"meets_slo"`
	// Predicted is nil if it is overloaded by a scenario that is too large to run to the end.
	Predicted *record.Summary `json:"predicted"`
	// MaxGrowth is the highest value of the scenario key growth at which it meets the SLO, or 0. GrowthOpen says that
	// the search ended before the SLO broke.
	MaxGrowth  float64 `json:"max_growth"`
	GrowthOpen bool    `json:"max_growth_is_lower_bound"`
}

// GrowthPoint is the fleet for one value of the scenario key growth.
type GrowthPoint struct {
	Growth float64 `json:"growth"`
	// Replicas are over both sides, in PD mode. They are 0 if no fleet of this kind meets the SLO.
	Replicas int `json:"replicas"`
	Bill
	// Simulated is false if the fleet was only scaled in proportion. A larger fleet usually needs less than that.
	Simulated bool `json:"simulated"`
}

// Autoscaler is a rule for the number of replicas, and what it gives beside the alternatives.
type Autoscaler struct {
	// Recommended is false if the fixed fleet is the better choice. Verdict says why.
	Recommended bool   `json:"recommended"`
	Verdict     string `json:"verdict"`
	// Option is the index in [Sizing.Options] of the fleet whose flags the replicas have.
	Option int `json:"option"`

	// Signal is waiting_requests, requests_in_flight, tokens_in_flight or kv_usage. Query gives its total over the
	// fleet, as a mean over WindowS, and Threshold is the amount for one replica.
	Signal      string  `json:"signal"`
	Query       string  `json:"query"`
	WindowS     float64 `json:"window_s"`
	Threshold   float64 `json:"threshold"`
	MinReplicas int     `json:"min_replicas"`
	MaxReplicas int     `json:"max_replicas"`
	// ScaleDownWindowS is the stabilisation window for scaling down. All else is as Kubernetes has it by default.
	ScaleDownWindowS float64 `json:"scale_down_window_s"`
	StartupS         float64 `json:"startup_s"`
	// GraceS is how long a pod that is removed needs to finish its replies.
	GraceS float64 `json:"termination_grace_s"`

	// Day is that of this rule, Fixed that of the fixed fleet, and Usual that of scaling on a queue of 5.
	Day
	Fixed Day `json:"fixed"`
	Usual Day `json:"usual"`
}

// Day is the whole scenario under one way of scaling.
type Day struct {
	MeetsSLO bool    `json:"meets_slo"`
	Goodput  float64 `json:"goodput"`
	// GPUHours counts replicas that start and that drain too. ShareOfFixed sets them against the fixed fleet's.
	GPUHours     float64        `json:"gpu_hours"`
	ShareOfFixed float64        `json:"share_of_fixed"`
	Cost         *float64       `json:"cost"`
	Predicted    record.Summary `json:"predicted"`
	Timeline     []Moment       `json:"timeline"`
}

// Moment is one of the equal parts of a scenario.
type Moment struct {
	At       float64 `json:"at_s"`       // its middle
	Rate     float64 `json:"rate_per_s"` // of attempts
	Goodput  float64 `json:"goodput"`    // of those
	Replicas float64 `json:"replicas"`   // that are paid for, on average
}
