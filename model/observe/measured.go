package observe

import (
	"github.com/spillway-llm/spillway/model/record"
)

// Measured is as much of a record.Summary as a source shows, under the same keys. What it lacks is left out.
type Measured struct {
	Requests      int             `json:"requests"` // attempts, retries included
	Outcomes      record.Outcomes `json:"outcomes"`
	RejectedRate  float64         `json:"rejected_rate"`
	AbandonedRate float64         `json:"abandoned_rate"`
	// RejectedEstimated says that the server counted no rejection, so that they were worked out.
	RejectedEstimated bool `json:"rejected_estimated,omitempty"`
	// Final counts each request once, however often it was tried.
	Final struct {
		Requests int `json:"requests"`
	} `json:"final,omitzero"`

	HitRate *float64 `json:"hit_rate,omitempty"`
	TTFT    Latency  `json:"ttft_s,omitzero"`
	ITL     Latency  `json:"itl_s,omitzero"`
	E2E     Latency  `json:"e2e_s,omitzero"`

	Duration     float64 `json:"duration_s"`
	PromptTokens int     `json:"prompt_tokens"` // of ok attempts
	OutputTokens int     `json:"output_tokens"`
	Throughput   struct {
		Offered  float64 `json:"offered_per_s"`
		Requests float64 `json:"requests_per_s"`
	} `json:"throughput"`
}

// Latency describes some times, in seconds. Zero is unknown.
type Latency struct {
	Count int     `json:"count"`
	Mean  float64 `json:"mean"`
	P50   float64 `json:"p50,omitzero"`
	P90   float64 `json:"p90,omitzero"`
	P95   float64 `json:"p95,omitzero"`
	P99   float64 `json:"p99,omitzero"`
	Max   float64 `json:"max,omitzero"`
	// P99Bucket is set where the percentiles were interpolated in a histogram. It holds the bounds round P99.
	P99Bucket []float64 `json:"p99_bucket,omitempty"`
}

// Moment is one point of a timeline.
type Moment struct {
	At   float64 `json:"at_s"`                 // its middle, from the timeline's start
	Rate float64 `json:"offered_per_s"`        // attempts
	TTFT float64 `json:"ttft_mean_s,omitzero"` // 0 if unknown
}

// mostMoments make up a timeline.
const mostMoments = 200

// total fills in what follows from the outcomes and the duration.
func (m *Measured) total() {
	n := m.Outcomes
	m.Requests = n.OK + n.Rejected + n.Abandoned + n.Failed
	m.RejectedRate = ratio(float64(n.Rejected), float64(m.Requests))
	m.AbandonedRate = ratio(float64(n.Abandoned), float64(m.Requests))
	m.Throughput.Offered = ratio(float64(m.Requests), m.Duration)
	m.Throughput.Requests = ratio(float64(n.OK), m.Duration)
}

// ratio is 0 where there is nothing to divide by.
func ratio(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}
