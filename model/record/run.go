package record

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/warn"
)

// FormatVersion is the RUN format that this package writes, and the newest that it reads.
const FormatVersion = 1

// Run is a RUN folder in memory.
type Run struct {
	Meta
	Requests []Request // in order of Seq
	Samples  []Sample  // in order of At
	// Packed holds the attempts in place of Requests, where that was asked for. Such a run can be summarised,
	// saved, gated and reported. Anything else needs Unpacked.
	Packed *Packed `json:"-"`
}

// Kind says where a run's numbers come from.
type Kind string

// The kinds of run.
const (
	Measured  Kind = "measured"
	Imported  Kind = "imported"
	Predicted Kind = "predicted"
)

// Meta is run.json: what is known of a run apart from its requests.
type Meta struct {
	Version     int       `json:"format_version"` // set when it is written
	Kind        Kind      `json:"kind"`
	Name        string    `json:"name,omitempty"`
	Complete    bool      `json:"complete"`
	Stopped     string    `json:"stopped,omitempty"` // why it is not complete, if known
	Start       time.Time `json:"start,omitzero"`
	Seed        uint64    `json:"seed"`
	Fingerprint string    `json:"fingerprint,omitempty"` // equal for runs of the same workload
	Shard       int       `json:"shard,omitempty"`       // from 0
	Shards      int       `json:"shards,omitempty"`      // 0 or 1 for a whole run
	Concurrency int       `json:"concurrency,omitempty"` // above 0 for a closed loop of that many clients
	Command     string    `json:"command,omitempty"`     // must hold no secret
	Source      string    `json:"source,omitempty"`      // the format that it was imported from
	API         string    `json:"api,omitempty"`
	Server      Server    `json:"server,omitzero"`
	Warnings    []Warning `json:"warnings,omitempty"`

	Scenario   json.RawMessage `json:"scenario,omitempty"`   // with the keys of a scenario file
	Deployment json.RawMessage `json:"deployment,omitempty"` // what a prediction assumed
}

// Server holds the chosen facts that a server gave about itself. Zero means unknown.
type Server struct {
	Engine             string  `json:"engine,omitempty"`
	Version            string  `json:"version,omitempty"`
	Model              string  `json:"model,omitempty"`
	Mode               string  `json:"mode,omitempty"`
	SchedulePolicy     string  `json:"schedule_policy,omitempty"`
	KVDtype            string  `json:"kv_dtype,omitempty"`
	HiCacheWritePolicy string  `json:"hicache_write_policy,omitempty"`
	TP                 int     `json:"tp,omitempty"`
	DP                 int     `json:"dp,omitempty"`
	ChunkTokens        int     `json:"chunk_tokens,omitempty"`
	PageTokens         int     `json:"page_tokens,omitempty"`
	MaxQueuedRequests  int     `json:"max_queued_requests,omitempty"`
	MaxRunningRequests int     `json:"max_running_requests,omitempty"`
	DeviceTokens       int     `json:"device_tokens,omitempty"`
	ContextTokens      int     `json:"context_tokens,omitempty"`
	HostTokens         int     `json:"host_tokens,omitempty"`
	HiCacheSizeGB      float64 `json:"hicache_size_gb,omitempty"`
	HiCacheRatio       float64 `json:"hicache_ratio,omitempty"`
	DPAttention        bool    `json:"dp_attention,omitempty"`
	HiCache            bool    `json:"hicache,omitempty"`
	Router             bool    `json:"router,omitempty"`
	Overlap            *bool   `json:"overlap,omitempty"`

	Replicas       int    `json:"replicas,omitempty"`        // behind a router; in PD mode, those that prefill
	DecodeReplicas int    `json:"decode_replicas,omitempty"` // in PD mode
	PP             int    `json:"pp,omitempty"`
	RouterKind     string `json:"router_kind,omitempty"`
	RouterPolicy   string `json:"router_policy,omitempty"`

	// In PD mode the settings above are the prefill side's, and these the decode side's.
	DecodeTP                 int  `json:"decode_tp,omitempty"`
	DecodeDP                 int  `json:"decode_dp,omitempty"`
	DecodeDPAttention        bool `json:"decode_dp_attention,omitempty"`
	DecodeMaxRunningRequests int  `json:"decode_max_running_requests,omitempty"`
	DecodeDeviceTokens       int  `json:"decode_device_tokens,omitempty"`

	PriorityScheduling   bool `json:"priority_scheduling,omitempty"`
	LowPriorityFirst     bool `json:"low_priority_first,omitempty"` // the server takes smaller values first
	NoPriorityPreemption bool `json:"no_priority_preemption,omitempty"`
	PriorityThreshold    int  `json:"priority_threshold,omitempty"` // the lead in priority that preemption needs

	MixedChunk       bool    `json:"mixed_chunk,omitempty"`
	Speculative      bool    `json:"speculative,omitempty"`
	Conservativeness float64 `json:"conservativeness,omitempty"` // scales the KV kept free for replies

	// NotSimulated names the settings that predictions leave out. It is
	// separated by commas, since a slice would stop Server being comparable.
	NotSimulated string `json:"not_simulated,omitempty"`
}

// Sample is one scrape of one server's metrics.
type Sample struct {
	At      time.Duration `json:"at_ns"`  // from the start of the run
	Source  string        `json:"source"` // which server; must hold no secret
	Queued  float64       `json:"queued"` // requests waiting, in all of its queues
	Running float64       `json:"running"`
	KVUsage float64       `json:"kv_usage"` // 0 to 1
	// Values holds further metrics by name, such as each queue of a PD server.
	Values map[string]float64 `json:"values,omitempty"`
}

// The Values of a prediction's Sample. Of the attempts sent from then until the next sample, the first counts those
// that had a token. The rest are the parts of their TTFTs in seconds, summed.
const (
	ValueStarted   = "started"
	ValueWaiting   = "ttft_waiting_s"
	ValueCacheLoad = "ttft_cache_load_s"
	ValuePrefill   = "ttft_prefill_s"
)

// Warning is a caveat that travels with a result. Scripts may rely on Code.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Codes of the warnings that change what a run can be used for.
const (
	// WarnIncomplete marks a run that was stopped early or has lost records.
	WarnIncomplete = "incomplete"
	// WarnNoSendTimes marks an import whose arrivals are unknown. Its sizes and
	// latencies are real, but it says nothing about queueing or throughput.
	WarnNoSendTimes = "no_send_times"
	// WarnSendTimesInferred marks an import whose arrivals were worked out from
	// the way the benchmark sends, and were not recorded.
	WarnSendTimesInferred = "send_times_inferred"
)

// Warned reports whether the run carries a warning with that code.
func (m *Meta) Warned(code string) bool {
	return slices.ContainsFunc(m.Warnings, func(w Warning) bool { return w.Code == code })
}

// Summary summarises the run, with its warnings.
func (r *Run) Summary(targets Targets) Summary {
	s, _ := r.SummaryContext(context.Background(), targets) // only the context can fail it
	return s
}

// SummaryContext is Summary, but gives up with the error of ctx once that has ended.
func (r *Run) SummaryContext(ctx context.Context, targets Targets) (Summary, error) {
	tally := NewTally(targets)
	tally.untimed = r.Warned(WarnNoSendTimes)
	for _, request := range r.All() {
		if err := ctx.Err(); err != nil {
			return Summary{}, err
		}
		tally.Add(request)
	}
	s := tally.Summary()
	s.Kind = r.Kind
	s.Warnings = append(s.Warnings, r.caveats()...)
	return s, ctx.Err()
}

// caveats are the run's warnings, and that it is incomplete if they do not say so.
func (r *Run) caveats() []Warning {
	if r.Complete || r.Warned(WarnIncomplete) {
		return r.Warnings
	}
	return append(slices.Clip(r.Warnings), warn.Incomplete.Newf(
		"the run is incomplete (%s); the figures cover the %d attempts that were recorded",
		cmp.Or(r.Stopped, "it was killed, or is still going"), r.Len()))
}
