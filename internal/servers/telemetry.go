package servers

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// MetricRole is the part that a metric plays in a sample of a server.
type MetricRole string

// The roles. A metric with none is not sampled.
const (
	RoleValue   MetricRole = "value"   // kept under its name; ranks add up
	RoleQueued  MetricRole = "queued"  // also counts as waiting requests
	RoleRunning MetricRole = "running" // also counts as running requests
	RoleUsage   MetricRole = "usage"   // a share of the KV pool, so ranks give their highest
	RoleInfo    MetricRole = "info"    // its labels hold settings, for ReadLabels
)

// Quantity names what a metric shows, whatever the server calls it.
type Quantity string

// The quantities.
const (
	Waiting          Quantity = "waiting"      // in the scheduler's queue: what a queue limit bounds
	Reserving        Quantity = "reserving"    // PD: waiting for the decode side's reservation
	Transferring     Quantity = "transferring" // PD: KV on its way
	NotStarted       Quantity = "not_started"  // waiting or reserving
	Running          Quantity = "running"
	UsedTokens       Quantity = "used_tokens"
	KVUsage          Quantity = "kv_usage"
	ComputedTokens   Quantity = "computed_tokens" // of prompts
	CachedTokens     Quantity = "cached_tokens"
	LookedUpTokens   Quantity = "looked_up_tokens" // computed or cached
	DeviceHitTokens  Quantity = "device_hit_tokens"
	HostHitTokens    Quantity = "host_hit_tokens"
	PromptTokens     Quantity = "prompt_tokens" // of finished requests
	DecodedTokens    Quantity = "decoded_tokens"
	Finished         Quantity = "finished"
	Aborted          Quantity = "aborted"
	Retractions      Quantity = "retractions"
	InFlightRejected Quantity = "in_flight_rejected"
	BacklogRejected  Quantity = "backlog_rejected"
	HostUsedTokens   Quantity = "host_used_tokens"
	HostTotalTokens  Quantity = "host_total_tokens" // of one rank
)

// The quantities that only a history of metrics uses.
const (
	Received       Quantity = "received" // calls that ask for text, valid or not
	Invalid        Quantity = "invalid"  // calls refused as malformed or not allowed
	Stopped        Quantity = "stopped"  // requests that ended before their limit, where Finished leaves those out
	RouterServed   Quantity = "router_served"
	RouterRejected Quantity = "router_rejected" // by a router's own limits
	PoolTokens     Quantity = "pool_tokens"     // of one rank
	PageTokens     Quantity = "page_tokens"
	AcceptLength   Quantity = "accept_length"
)

// The quantities of a page of loads, beside Running and Waiting. All are totals since the server started.
const (
	Queued       Quantity = "queued" // requests that reached the scheduler, rejected ones included
	QueuedTokens Quantity = "queued_tokens"
	Passes       Quantity = "passes" // of prefill
	PassTokens   Quantity = "pass_tokens"
	PassMicros   Quantity = "pass_micros"
	Steps        Quantity = "steps" // of decode, apart from the first after a pause or a prefill
	StepRequests Quantity = "step_requests"
	StepTokens   Quantity = "step_tokens"
	StepMicros   Quantity = "step_micros"
)

// The quantities of histograms, in seconds or in tokens.
const (
	TTFT          Quantity = "ttft"
	ITL           Quantity = "itl"
	E2E           Quantity = "e2e"
	QueueTime     Quantity = "queue_time"
	PromptLengths Quantity = "prompt_lengths"
	OutputLengths Quantity = "output_lengths"
	NewLengths    Quantity = "new_lengths" // of prompts, less their cached tokens
)

// Metric describes one Prometheus metric.
type Metric struct {
	Role  MetricRole `yaml:"role"`
	Shows Quantity   `yaml:"shows"`
	// Label splits the metric into series of different meaning, and By says what each of its values shows.
	Label string              `yaml:"label"`
	By    map[string]Quantity `yaml:"by"`
	// OnceUsed says that the server shows it only once it has something to count.
	OnceUsed bool `yaml:"once_used"`
}

// MetricOf names the metric that shows q, or is empty.
func (p *Profile) MetricOf(q Quantity) string {
	for _, name := range slices.Sorted(maps.Keys(p.Metrics)) {
		if p.Metrics[name].Shows == q {
			return name
		}
	}
	return ""
}

// MetricWith names the metric of which one series shows q, or is empty.
func (p *Profile) MetricWith(q Quantity) string {
	for _, name := range slices.Sorted(maps.Keys(p.Metrics)) {
		if slices.Contains(slices.Collect(maps.Values(p.Metrics[name].By)), q) {
			return name
		}
	}
	return ""
}

// KnownMetric is a metric and the server whose it is.
type KnownMetric struct {
	Metric
	Name   string // as the server spells it
	Server *Profile
}

// FindMetric looks a name up among all releases of all servers. It takes an underscore for the colon, which some
// collectors forbid.
func FindMetric(name string) (KnownMetric, bool) {
	m, ok := knownMetrics()[name]
	return m, ok
}

var knownMetrics = sync.OnceValue(func() map[string]KnownMetric {
	known := map[string]KnownMetric{}
	for _, newest := range All() {
		for _, p := range releases()[newest.Name] {
			for name, metric := range p.Metrics {
				known[name] = KnownMetric{metric, name, newest}
				known[strings.ReplaceAll(name, ":", "_")] = known[name]
			}
		}
	}
	return known
})

// Monitoring says how a server can be watched.
type Monitoring struct {
	// Flag turns its metrics on. It is empty if they always are.
	Flag string `yaml:"flag"`
	// Exports says that it can write a line of JSON for each request.
	Exports bool `yaml:"exports"`
	// Repeats are the labels along which a gauge repeats one scheduler's figure. Splits are those along which it is
	// split up, beside a total that lacks them.
	Repeats []string `yaml:"repeats"`
	Splits  []string `yaml:"splits"`
	// LoadsPath is a JSON page whose list loads has an entry for each rank. Loads gives their fields by path.
	LoadsPath string              `yaml:"loads_path"`
	Loads     map[string]Quantity `yaml:"loads"`
}

// MetricsHint says how to turn on the metrics of the engines that need it.
func MetricsHint() string {
	var ways []string
	for _, p := range All() {
		if p.Monitoring.Flag != "" {
			ways = append(ways, p.Title+" with "+p.Monitoring.Flag)
		}
	}
	return "start " + strings.Join(ways, ", or ")
}

// Wire says how a server behaves towards a client.
type Wire struct {
	// Priority says that a request may carry the field priority.
	Priority bool `yaml:"priority"`
	// DropsPriorityOn lists the paths on which a router does not pass that field on.
	DropsPriorityOn []string `yaml:"drops_priority_on"`
	// LowPriorityFirst says that a smaller priority in a request is the more important.
	LowPriorityFirst bool `yaml:"low_priority_first"`
	// NoPriorityRanksLast says that a request without one comes after all others. Otherwise it has 0.
	NoPriorityRanksLast bool `yaml:"no_priority_ranks_last"`
	// TextPromptsOnly says that a router refuses token ids on /v1/completions.
	TextPromptsOnly bool `yaml:"text_prompts_only"`
	// ShedsByCutting says that a full queue may break a stream before any output, with no error event.
	ShedsByCutting bool `yaml:"sheds_by_cutting"`
	// ClosesAfterStream says that it closes the connection after each stream, with no notice.
	ClosesAfterStream bool `yaml:"closes_after_stream"`
	// ErrorHeader names the header that says why it refused.
	ErrorHeader string `yaml:"error_header"`
}
