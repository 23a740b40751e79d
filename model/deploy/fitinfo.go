package deploy

import "time"

// FitInfo is what a fit knows about itself. Errors are standard deviations, as
// shares of the cost or figure.
type FitInfo struct {
	Quality  string `key:"quality" enum:"good,fair,poor" doc:"How well the model predicted measurements that were left out."`
	Runs     int    `key:"runs" min:"0" doc:"Runs that were fitted."`
	Requests int    `key:"requests" min:"0" doc:"Attempts that were fitted."`

	PrefillError float64       `key:"prefill_error" unit:"share" doc:"Uncertainty of the cost of prefill."`
	DecodeError  float64       `key:"decode_error" unit:"share" doc:"Uncertainty of the cost of decode."`
	RunDrift     float64       `key:"run_drift" unit:"share" doc:"How much the server's speed differs between runs."`
	Drift        float64       `key:"drift" unit:"share" doc:"How much its speed wanders within a run."`
	DriftPeriod  time.Duration `key:"drift_period" doc:"How long one such speed lasts."`
	TailError    time.Duration `key:"tail_error" doc:"In older files: how far a replay typically missed a run's p99 TTFT."`

	MinPromptTokens int `key:"min_prompt_tokens" unit:"tokens" min:"0" doc:"Shortest prompt measured."`
	MaxPromptTokens int `key:"max_prompt_tokens" unit:"tokens" min:"0" doc:"Longest prompt measured."`
	MaxRunning      int `key:"max_running" min:"0" doc:"Most requests seen running on one rank."`
	MaxKVTokens     int `key:"max_kv_tokens" unit:"tokens" min:"0" doc:"Most KV seen in use on one rank."`
	MinRunning      int `key:"min_running" min:"0" doc:"The same as max_running, for the lightest run."`

	MeanError float64 `key:"mean_error" unit:"share" doc:"The model's own error in mean TTFT, on what was left out."`
	P99Error  float64 `key:"p99_error" unit:"share" doc:"The same for p99 TTFT."`

	EstimatedFrom        string  `key:"estimated_from" doc:"The hardware that was measured, if the costs are an estimate for another."`
	PrefillEstimateError float64 `key:"prefill_estimate_error" min:"0" max:"10" doc:"What that adds to the uncertainty of prefill."`
	DecodeEstimateError  float64 `key:"decode_estimate_error" min:"0" max:"10" doc:"The same for decode."`
}

// Values of FitInfo.Quality.
const (
	GoodFit = "good"
	FairFit = "fair"
	PoorFit = "poor"
)

// Rival is a change to the costs that a fit's evidence could not rule out. Its fields are
// those of engine.Costs: what is added to each, in seconds.
type Rival struct {
	Latency  float64 `key:"latency" doc:"Seconds for each request."`
	Tokenize float64 `key:"tokenize" doc:"Seconds to tokenize a token."`

	Pass      float64 `key:"pass" doc:"Seconds for each prefill pass."`
	Token     float64 `key:"token" doc:"Seconds for each new token."`
	Attention float64 `key:"attention" doc:"Seconds for each new token and token of its context."`
	HostLoad  float64 `key:"host_load" doc:"Seconds for each token loaded from the host."`

	Step        float64 `key:"step" doc:"Seconds for each decode step."`
	StepRequest float64 `key:"step_request" doc:"Seconds for each running request."`
	StepToken   float64 `key:"step_token" doc:"Seconds for each token of running context."`

	Transfer      float64 `key:"transfer" doc:"Seconds for each PD transfer."`
	TransferToken float64 `key:"transfer_token" doc:"Seconds for each token of it."`

	Intake    float64 `key:"intake" doc:"Seconds to take in a request."`
	HeldSteps float64 `key:"held_steps" doc:"Decode steps for which a request is held."`
	Floor     float64 `key:"floor" doc:"Seconds of the least prefill pass."`
	StepRoot  float64 `key:"step_root" doc:"Seconds for each square root of the running requests."`
}
