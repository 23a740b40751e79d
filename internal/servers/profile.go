package servers

import (
	"fmt"
	"slices"
	"time"
)

// Kind says what a server does.
type Kind string

// The kinds of server.
const (
	KindEngine Kind = "engine" // a value of the deployment key engine
	KindRouter Kind = "router" // a value of router.kind
	KindOther  Kind = "other"  // we know only its metrics or its refusals
)

// Profile describes one server over a range of releases. Profiles are shared: never change one.
type Profile struct {
	Name    string `yaml:"-"` // as a deployment spells it
	Release string `yaml:"-"` // the first release that it describes; empty if releases are not told apart
	Title   string `yaml:"title"`
	Kind    Kind   `yaml:"kind"`

	Marks  Marks  `yaml:"marks"`
	Launch Launch `yaml:"launch"`
	// Traits name the scheduler's rules, which model/engine defines.
	Traits []string `yaml:"traits"`

	// Settings spell deployment keys. A key that is absent has no flag in this release.
	Settings map[string]Setting `yaml:"settings"`
	// Facts spell what the reader takes apart from deployment keys, such as the model's name.
	Facts map[string]Setting `yaml:"facts"`
	// NotSimulated spells, by flag or variable, what changes performance and is not simulated.
	NotSimulated map[string]Setting `yaml:"not_simulated"`

	Defaults  Defaults  `yaml:"defaults"`
	Limits    Limits    `yaml:"limits"`
	KV        KV        `yaml:"kv"`
	HostCache HostCache `yaml:"host_cache"`
	Routing   Routing   `yaml:"routing"` // of a router
	Front     Front     `yaml:"front"`   // of an engine
	CapFile   CapFile   `yaml:"cap_file"`

	Monitoring Monitoring `yaml:"monitoring"`

	Metrics  map[string]Metric `yaml:"metrics"`
	Log      Log               `yaml:"log"`
	Wire     Wire              `yaml:"wire"`
	Replies  Replies           `yaml:"replies"`
	Refusals map[Cause]Refusal `yaml:"refusals"`
	// Phrases are the words, in lower case, by which an error of this server is known. The keys are reasons.
	Phrases map[string][]string `yaml:"phrases"`
}

// Marks are the signs by which a server is recognised.
type Marks struct {
	OwnedBy string `yaml:"owned_by"` // in /v1/models
	// InfoPaths give the server's account of its settings, for ReadInfo. The preferred one is first.
	InfoPaths []string `yaml:"info_paths"`
	// InfoKeys are fields of that account, any of which shows that it is this server's.
	InfoKeys []string `yaml:"info_keys"`
	// InfoWithin is where a router puts that account when it relays a worker's.
	InfoWithin  string `yaml:"info_within"`
	VersionPath string `yaml:"version_path"` // answers {"version": ...}
	WorkersPath string `yaml:"workers_path"` // a router's list of its workers
	// WorkerSettings is the field of an entry in that list that holds the worker's account of itself.
	WorkerSettings string `yaml:"worker_settings"`
	ServerHeader   string `yaml:"server_header"`
	// Benchmark starts the name that benchmark tools give it as a backend.
	Benchmark string `yaml:"benchmark"`
}

// Defaults are what an engine does unless told otherwise. Zero means that it has no such thing.
type Defaults struct {
	Overlap   bool          `yaml:"overlap"`
	AbortPoll time.Duration `yaml:"abort_poll"`
	// ByGPU is in rising order of memory.
	ByGPU []GPUDefaults `yaml:"by_gpu"`
	// SlowGPUs get the first row of ByGPU whatever their memory. They are values of the deployment key gpu.
	SlowGPUs []string `yaml:"slow_gpus"`
	// PrefillTokens is a second budget for a pass, beside the chunk.
	PrefillTokens int `yaml:"prefill_tokens"`
	// LeastSlots is the fewest running slots that a rank usually gives itself, where the KV pool decides.
	LeastSlots int `yaml:"least_slots"`
	// SpeculationSlots replaces the running slots under speculation, before attention ranks divide them.
	SpeculationSlots int `yaml:"speculation_slots"`
	// DPAttentionConservativeness multiplies kv.conservativeness under DP attention.
	DPAttentionConservativeness float64 `yaml:"dp_attention_conservativeness"`
	// PriorityThreshold is the difference in priority that a preemption must exceed.
	PriorityThreshold int `yaml:"priority_threshold"`

	DecodeReservedTokens int           `yaml:"decode_reserved_tokens"`
	BootstrapTimeout     time.Duration `yaml:"bootstrap_timeout"` // prefill waits for decode's reservation
	TransferTimeout      time.Duration `yaml:"transfer_timeout"`  // decode waits for the KV
}

// GPUDefaults are the defaults on GPUs of some size.
type GPUDefaults struct {
	FromGiB     float64 `yaml:"from_gib"`
	ChunkTokens int     `yaml:"chunk_tokens"`
	Slots       int     `yaml:"slots"` // 0 where the KV pool decides
}

// OnGPU returns the defaults on a GPU of that name and memory.
func (d Defaults) OnGPU(name string, gib float64) GPUDefaults {
	if slices.Contains(d.SlowGPUs, name) {
		gib = 0
	}
	var found GPUDefaults
	for _, row := range d.ByGPU {
		if gib >= row.FromGiB {
			found = row
		}
	}
	return found
}

// DefaultChunk is the most tokens in a pass of one of so many attention ranks on that GPU, or 0 if unknown.
func (p *Profile) DefaultChunk(gpu string, gib float64, attentionRanks int) int {
	chunk := p.Defaults.OnGPU(gpu, gib).ChunkTokens
	if chunk > 0 && p.Settings["prefill.chunk_tokens"].SplitAmongRanks {
		chunk = max(chunk/attentionRanks, 1)
	}
	if budget := p.Defaults.PrefillTokens; budget > 0 && p.Limits.PrefillTokensCapChunk {
		return min(chunk, budget)
	}
	return chunk
}

// Counted says what max_queued_requests counts.
type Counted string

// What a queue limit counts.
const (
	NoQueueLimit        Counted = ""
	WaitingPerRank      Counted = "waiting_per_rank"      // waiting requests, in each DP rank's own queue
	UnfinishedPerServer Counted = "unfinished_per_server" // waiting and running, over all DP ranks
)

// Limits say how an engine bounds admission. Ask QueueLimit and TimesOutWaiting, which know about PD mode.
type Limits struct {
	Queue            Counted `yaml:"queue"`
	QueueIgnoredInPD bool    `yaml:"queue_ignored_in_pd"`
	// Tokens says that max_queued_tokens exists. Each API process has the whole limit to itself.
	Tokens bool `yaml:"tokens"`
	// APIServerPerRank says that the server starts one API process for each DP rank, unless told how many.
	APIServerPerRank   bool `yaml:"api_server_per_rank"`
	WaitingTimeout     bool `yaml:"waiting_timeout"`
	WaitingTimeoutInPD bool `yaml:"waiting_timeout_in_pd"`
	// PrefillTokensCapChunk says that a second budget, where it is smaller, bounds a pass in place of the chunk.
	PrefillTokensCapChunk bool `yaml:"prefill_tokens_cap_chunk"`
}

// QueueLimit says what max_queued_requests counts, or NoQueueLimit where it does nothing.
func (p *Profile) QueueLimit(pd bool) Counted {
	if pd && p.Limits.QueueIgnoredInPD {
		return NoQueueLimit
	}
	return p.Limits.Queue
}

// WhyNoQueueLimit says in a clause why max_queued_requests does nothing. It is empty where the limit works.
func (p *Profile) WhyNoQueueLimit(pd bool) string {
	const key = "max_queued_requests"
	switch {
	case p.QueueLimit(pd) != NoQueueLimit:
		return ""
	case p.Limits.Queue == NoQueueLimit && p.Since(key) != "":
		return fmt.Sprintf("%s has no queue limit before %s", p.Title, p.Since(key))
	case p.Limits.Queue == NoQueueLimit:
		return p.Title + " has no queue limit"
	default:
		return fmt.Sprintf("%s ignores %s in PD mode", p.Title, p.NameOf(key))
	}
}

// TimesOutWaiting reports whether waiting_timeout has any effect.
func (p *Profile) TimesOutWaiting(pd bool) bool {
	return p.Limits.WaitingTimeout && (!pd || p.Limits.WaitingTimeoutInPD)
}

// APIServers counts the API processes of a server with so many DP ranks. Given is the key api_servers, or 0.
func (p *Profile) APIServers(given, ranks int) int {
	if given == 0 && p.Limits.APIServerPerRank {
		return max(ranks, 1)
	}
	return max(given, 1)
}

// HasTrait reports whether the scheduler follows the named rule.
func (p *Profile) HasTrait(name string) bool { return slices.Contains(p.Traits, name) }

// HostCache holds the rules of the host tier. Its flags are the Settings hicache.size_gb and hicache.ratio.
type HostCache struct {
	Title string `yaml:"title"` // what the engine calls it

	Unit      string  `yaml:"unit"`       // of the size flag: GB, GiB or MiB. Empty where there is no flag.
	UnitBytes float64 `yaml:"unit_bytes"` // of one Unit
	Step      int     `yaml:"step"`       // advise whole multiples of so many units
	// PerRank says that each GPU pins the whole size. Otherwise the TP ranks of one DP rank share it.
	PerRank bool `yaml:"per_rank"`
	// WholeUnits says that a size with a fraction stops the server.
	WholeUnits   bool    `yaml:"whole_units"`
	DefaultUnits float64 `yaml:"default_units"` // above 0 where the tier is on unless turned off
	DefaultRatio float64 `yaml:"default_ratio"` // once the tier is on, with no size

	// KeptFreeBytes must stay free on the machine, or the server does not start.
	KeptFreeBytes float64 `yaml:"kept_free_bytes"`
	// SharedMemory is the file system that holds the tier, which must be as large.
	SharedMemory string `yaml:"shared_memory"`
	// LatentStoredOnce says that KV which every TP rank repeats, as with MLA, is stored once.
	LatentStoredOnce bool `yaml:"latent_stored_once"`
	// NotInPD says that the flag replaces the connector by which a PD server moves its KV.
	NotInPD bool `yaml:"not_in_pd"`
	// Connector is the JSON to put beside that connector instead, in a MultiConnector. It holds {bytes}.
	Connector string `yaml:"connector"`
	// NotOnDecode says that a PD decode server does not start with the tier's flags.
	NotOnDecode bool `yaml:"not_on_decode"`
	// WholeCopies says that prompts are stored whole, so a shared prefix is stored once for each.
	WholeCopies bool `yaml:"whole_copies"`
	// V4RatioOnly says that a size in bytes stops a DeepSeek-V4 server.
	V4RatioOnly bool `yaml:"v4_ratio_only"`
}

// Front names the routers that stand before an engine when a deployment does not say.
type Front struct {
	Router    string `yaml:"router"`
	Refilling string `yaml:"refilling"` // with router.refill_per_s
}

// CapFile is the file that caps the requests in flight through a gateway. It starts with any CapLines.
type CapFile struct {
	Name string `yaml:"name"`
	Text string `yaml:"text"` // holds {limit}
	// PerReplica says that the cap is for each server behind the gateway, and not for all together.
	PerReplica bool `yaml:"per_replica"`
}

// Routing is how a router spreads, limits and retries requests.
type Routing struct {
	DefaultPolicy string     `yaml:"default_policy"` // a value of router.policy
	CacheAware    CacheAware `yaml:"cache_aware"`
	// FirstOnTies says that of equally loaded workers it always takes the same. Otherwise it draws one.
	FirstOnTies bool `yaml:"first_on_ties"`
	// RandomPolicies lack the figures that they choose by, and so choose at random. PD mode has its own list.
	RandomPolicies     []string `yaml:"random_policies"`
	RandomPoliciesInPD []string `yaml:"random_policies_in_pd"`

	// HardCap says that max_concurrent_requests holds whatever the refill rate. Otherwise it sizes a token
	// bucket, which refills at the cap each second unless given a rate above 0.
	HardCap bool `yaml:"hard_cap"`
	// QueueBoundsWaiters says that no more than queue_size wait, in order. Otherwise any size above 0 lets all wait.
	QueueBoundsWaiters  bool          `yaml:"queue_bounds_waiters"`
	QueueSize           int           `yaml:"queue_size"`
	QueueTimeout        time.Duration `yaml:"queue_timeout"`
	PrefillQueueSize    int           `yaml:"prefill_queue_size"` // once router.prefill_max_inflight is set
	PrefillQueueTimeout time.Duration `yaml:"prefill_queue_timeout"`

	Retries Retries `yaml:"retries"`
	Breaker Breaker `yaml:"breaker"`

	// CapConfig is the configuration that caps requests in flight, for a proxy that takes no flags.
	// CapLines fills it in.
	CapConfig []string `yaml:"cap_config"`
	// PolicyConfig is its line for each policy that it has, besides the default.
	PolicyConfig map[string]string `yaml:"policy_config"`
}

// CacheAware holds the thresholds of the policy of that name.
type CacheAware struct {
	// Version 1 drops affinity for all while the fleet is out of balance. Version 2 drops it for one worker that
	// is far above the mean, and leaves out workers that report overload. 0 means no such policy.
	Version    int     `yaml:"version"`
	MatchShare float64 `yaml:"match_share"` // of the prompt, above which a worker's prefix attracts it
	BalanceAbs int     `yaml:"balance_abs"`
	BalanceRel float64 `yaml:"balance_rel"`

	MinMargin       int           `yaml:"min_margin"` // version 2, as are those below
	OverloadWaiting int           `yaml:"overload_waiting"`
	OverloadKVUsage float64       `yaml:"overload_kv_usage"`
	LoadPoll        time.Duration `yaml:"load_poll"`
}

// Retries say how a router tries again when a worker answers with one of Statuses. An error inside a 200 is passed on.
type Retries struct {
	Attempts   int           `yaml:"attempts"` // in all
	Statuses   []int         `yaml:"statuses"`
	Backoff    time.Duration `yaml:"backoff"`
	Multiplier float64       `yaml:"multiplier"`
	MaxBackoff time.Duration `yaml:"max_backoff"`
	Jitter     float64       `yaml:"jitter"` // a wait varies by this share either way
	// AvoidsTried says that a retry goes to a worker that has not had the request. Otherwise the policy chooses anew.
	AvoidsTried bool `yaml:"avoids_tried"`
}

// Breaker shuts out a worker after Failures replies in a row with one of Statuses. Zero Failures means no breaker.
type Breaker struct {
	Failures int   `yaml:"failures"`
	Statuses []int `yaml:"statuses"`
	// OncePerRequest says that a request's attempts on one worker count as one failure. Otherwise each does.
	OncePerRequest bool          `yaml:"once_per_request"`
	Open           time.Duration `yaml:"open"`
	Successes      int           `yaml:"successes"` // that close it again
}

// Counts reports whether a worker's reply with that status counts against it.
func (b Breaker) Counts(status int) bool { return slices.Contains(b.Statuses, status) }
