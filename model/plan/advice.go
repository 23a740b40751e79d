package plan

import (
	"encoding/json"
	"strings"

	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/flags"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
)

// Advice is what [Advise] recommends for one scenario on one deployment.
type Advice struct {
	// Feasible says whether a gate would pass Predicted. If it is false and nothing is Missed, a target has too few
	// samples to be judged.
	Feasible bool `json:"feasible"`
	// Trusted is false when the model cannot be relied on for this plan. Verdict then opens with the reason, and
	// with the measurement that would settle it.
	Trusted bool `json:"trusted"`
	// Verdict is the answer in a few sentences.
	Verdict string `json:"verdict"`
	Story   Story  `json:"-"`
	// Flags hold only what must change, so they are empty when the present settings are best.
	Flags   Flags    `json:"flags"`
	Changes []Change `json:"changes"`
	// Why explains the flags, one short paragraph an entry.
	Why     []string `json:"why"`
	Queue   Queue    `json:"queue"`
	HiCache HiCache  `json:"hicache"`

	// Predicted is the scenario's own draw with the advice applied, and Current
	// the same draw with the settings as they are.
	Predicted record.Summary `json:"predicted"`
	Current   record.Summary `json:"current"`
	// Interval spans 90% of other draws of Predicted. It is nil for a scenario too large to repeat.
	Interval *sim.Interval `json:"interval,omitempty"`
	// Overload is the advice under sustained overload of the same mix, and CurrentOverload the present settings.
	Overload        record.Summary `json:"overload"`
	CurrentOverload record.Summary `json:"current_overload"`
	// Missed names the SLO keys that the advice does not meet.
	Missed []Miss `json:"missed"`
	// Remedies are changes that would each make the whole SLO hold.
	Remedies []Remedy `json:"remedies"`
	// Review lists what is wrong with the current settings.
	Review []Finding `json:"review"`
	// Headroom is with the advice, and CurrentHeadroom with the present settings.
	Headroom        Headroom `json:"headroom"`
	CurrentHeadroom Headroom `json:"current_headroom"`
	// Gateway is set if [Options.Gateway] asks for it.
	Gateway *Gateway `json:"gateway,omitempty"`
	// TradeOff holds one point for each limit tried, in rising order, with "no limit" last.
	TradeOff []LimitPoint `json:"trade_off"`
	// OtherLimits is set if [Options.Bounds] asks for it.
	OtherLimits []LimitCurve `json:"-"`
	// Curve is the scenario's hit rate against cache size.
	Curve []CurvePoint `json:"curve"`
	// Set is the advice as KEY=VALUE overrides of the deployment, for predict or serve.
	Set      []string         `json:"set"`
	Warnings []record.Warning `json:"warnings"`
}

// Story holds parts of a verdict, for a report that sets them out in its own way.
type Story struct {
	// Doubts say why the advice cannot be trusted, and what would settle that.
	Doubts []string
	// Standing says whether the SLO can be met, and InOverload what an overload does under the advice.
	Standing, InOverload string
}

// Flags are what to add to, and remove from, the command lines of the servers and the router, one list entry each.
type Flags = flags.Flags

// Change is one setting that the advice changes.
type Change struct {
	// Key is a deployment key, or a section of them. From and To are for people to read.
	Key  string `json:"key"`
	From string `json:"from"`
	To   string `json:"to"`
	// Buys says what is lost if this change alone is left out.
	Buys string `json:"buys"`
	// Costs says what it makes worse that no target bounds, if anything.
	Costs string `json:"costs,omitempty"`
}

// Gateway is the advice for those who shed in front of the engine: one cap, in place of all the advised limits.
type Gateway struct {
	// MaxInFlight is over all replicas. It is 0 if no cap can be advised, and Reason then says why.
	MaxInFlight int    `json:"max_in_flight"`
	Reason      string `json:"reason,omitempty"`
	// Goodput is on the scenario, and OverloadGoodput in sustained overload.
	Goodput         float64 `json:"goodput"`
	OverloadGoodput float64 `json:"overload_goodput"`
}

// Queue is the admission limit once the advice is applied. Zero values mean that there is none.
type Queue struct {
	// Key is the deployment key that enforces the limit, and that [LimitPoint.Limit] varies.
	Key string `json:"key"`
	// Limit is that key's value.
	Limit int `json:"limit"`
	// MaxQueuedRequests is the flag's value or, where a router or proxy holds the limit, the queue length that this
	// amounts to.
	MaxQueuedRequests int `json:"max_queued_requests"`
	// MaxQueuedTokens is the same budget in prompt tokens. Where it is a flag, it is for each API process.
	MaxQueuedTokens int `json:"max_queued_tokens"`
	// MaxInFlight counts waiting and running requests together. Beside a router's limits on prefill, it is the cap
	// that would stand in for them.
	MaxInFlight int `json:"max_in_flight,omitempty"`
	// WaitingTimeoutS is the longest that a request may queue in the engine.
	WaitingTimeoutS float64 `json:"waiting_timeout_s,omitempty"`
	// Reason says why the limit on requests is what it is, or why it is left unset.
	Reason string `json:"reason"`
	// Target names the SLO key, or client.timeout, that overload comes nearest to.
	Target string `json:"target,omitempty"`
	// TargetS is that target, and BoundS the upper bound on the statistic in overload.
	TargetS float64 `json:"target_s,omitempty"`
	BoundS  float64 `json:"bound_s,omitempty"`
	// Met says that the latency targets hold in sustained overload. It is false if there are none.
	Met bool `json:"met"`
	// Replications is the number of draws behind BoundS.
	Replications int `json:"replications,omitempty"`
}

// HiCache is the host tier of the prefix cache once the advice is applied. A GB is 1e9 bytes.
type HiCache struct {
	Enable bool `json:"enable"`
	// Reason says why it has this size, or why there is none.
	Reason string `json:"reason"`
	// SizeGB is per rank; 0 when bytes per token are unknown.
	SizeGB float64 `json:"size_gb"`
	// Ratio is host tokens over GPU tokens.
	Ratio  float64 `json:"ratio"`
	Tokens int     `json:"tokens"`
	// HostGB covers all ranks of one server, with the pools outside SizeGB.
	HostGB float64 `json:"host_gb"`
	// ExtraGB is the part of HostGB in those pools, and NodeGB its share on the fullest NUMA node.
	ExtraGB float64 `json:"extra_gb"`
	NodeGB  float64 `json:"numa_node_gb"`
	// Ranks counts those of one server that each pin a pool.
	Ranks int `json:"ranks"`
	// BytesPerToken is per rank.
	BytesPerToken float64 `json:"bytes_per_token"`
	// UsableGB is the server's memory less its reserve, or less what the engine keeps free if that is more.
	// CeilingTokens is the largest tier that fits in it. Both are 0 when unknown.
	UsableGB      float64 `json:"usable_gb"`
	CeilingTokens int     `json:"ceiling_tokens"`
	// DeviceTokens is the GPU pool.
	DeviceTokens int `json:"device_tokens"`
	// Saving is the share of prefill tokens that the tier saves. When none is
	// advised, it is what the largest tier that fits would have saved.
	Saving float64 `json:"prefill_saving"`
	// Without and With show the tier's effect, beside the other advised settings. Nil when there is none.
	Without *Effect `json:"without,omitempty"`
	With    *Effect `json:"with,omitempty"`
}

// Effect is how one cache size serves the scenario.
type Effect struct {
	Limit        int     `json:"limit"`
	HitRate      float64 `json:"hit_rate"`
	TTFTP99S     float64 `json:"ttft_p99_s"`
	RejectedRate float64 `json:"rejected_rate"`
	// CapacityPerS is the requests a second that the saturated deployment completes.
	CapacityPerS float64 `json:"capacity_per_s"`
}

// Miss is an SLO target that does not hold. Times are in seconds and shares 0 to 1.
type Miss = evaluate.Miss

// Remedy is more of something, or less load, with which the whole SLO would hold.
type Remedy struct {
	// Key is what changes most: replicas, decode.replicas, prefill.tokens_per_s, decode.step, the slots, the KV pool
	// or load.
	Key   string  `json:"key"`
	Value float64 `json:"value"`
	// Short is what runs out: prefill, decode, slots or kv.
	Short   string `json:"short"`
	Message string `json:"message"`
	// Set holds every override that it needs, of the deployment and of the scenario.
	Set Overrides `json:"set"`
}

// Overrides is a list of KEY=VALUE, and an array in JSON. It is no slice, so that a [Remedy] stays comparable.
type Overrides struct{ lines string }

func overridesOf(sets []string) Overrides { return Overrides{strings.Join(sets, "\n")} }

// List returns the overrides.
func (o Overrides) List() []string {
	return strings.FieldsFunc(o.lines, func(r rune) bool { return r == '\n' })
}

// MarshalJSON writes an array.
func (o Overrides) MarshalJSON() ([]byte, error) { return json.Marshal(o.List()) }

// UnmarshalJSON reads one.
func (o *Overrides) UnmarshalJSON(data []byte) error {
	var sets []string
	err := json.Unmarshal(data, &sets)
	*o = overridesOf(sets)
	return err
}

// Finding is one fault in the current settings.
type Finding struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Headroom is how much more a deployment can take within the SLO.
type Headroom struct {
	// MaxLoad is the highest value of the scenario key load; 0 when none meets the SLO.
	MaxLoad float64 `json:"max_load"`
	// MaxBurst is the most requests of this mix that may reach the idle deployment at once.
	MaxBurst int `json:"max_burst"`
	// LoadOpen and BurstOpen say that the search ended before the SLO broke.
	LoadOpen  bool `json:"max_load_is_lower_bound"`
	BurstOpen bool `json:"max_burst_is_lower_bound"`
	// AssumedRejected is the share of rejections allowed in both, when the scenario has no SLO.
	AssumedRejected float64 `json:"assumed_max_rejected,omitempty"`
	// CapacityPerS is the requests a second that the saturated deployment completes.
	CapacityPerS float64 `json:"capacity_per_s"`
	// Bottleneck is what runs out first: prefill, kv, slots or decode.
	Bottleneck string `json:"bottleneck"`
}

// LimitPoint is the scenario's result at one value of [Queue.Key], beside the other advised settings.
type LimitPoint struct {
	// Limit is 0 for no limit.
	Limit        int     `json:"limit"`
	TTFTP50S     float64 `json:"ttft_p50_s"`
	TTFTP99S     float64 `json:"ttft_p99_s"`
	RejectedRate float64 `json:"rejected_rate"`
	// AbandonedRate is the share of attempts whose client gave up.
	AbandonedRate float64 `json:"abandoned_rate"`
	// Goodput is the share of requests that were served within the latency targets.
	Goodput float64 `json:"goodput"`
	// OverloadTTFTP99S is under sustained overload; 0 where nothing bounds the queue, and it grows without end.
	OverloadTTFTP99S float64 `json:"overload_ttft_p99_s"`
	OverloadGoodput  float64 `json:"overload_goodput"`
	// BoundS is as [Queue.BoundS], on the same target. It is 0 if it was not asked for, or another target is nearer.
	BoundS  float64 `json:"bound_s,omitempty"`
	Current bool    `json:"current"`
	Advised bool    `json:"advised"`
}
