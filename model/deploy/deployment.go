package deploy

import (
	"cmp"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
)

// Version is the newest deployment format that this build reads.
const Version = 1

// Values of Deployment.Engine and Deployment.Mode.
const (
	SGLang   = "sglang"
	VLLM     = "vllm"
	LlamaCpp = "llama.cpp"
	Generic  = "generic"

	Colocated = "colocated"
	PD        = "pd"
)

// Deployment describes a server: its costs, its limits and its caches. A zero
// field costs nothing and limits nothing, unless its doc names a default; With
// states a zero that overrides one. A Deployment may be read concurrently.
type Deployment struct {
	Version       int    `key:"version" doc:"Format version: 1."`
	Engine        string `key:"engine" enum:"sglang,vllm,llama.cpp,generic" doc:"Whose scheduler and flags apply. Default: sglang."`
	EngineVersion string `key:"engine_version" doc:"The engine's release, which decides its flags and defaults. Default: the newest known."`
	Mode          string `key:"mode" enum:"colocated,pd" doc:"pd runs prefill and decode on separate servers."`
	Model         string `key:"model" doc:"A preset, or the path of a Hugging Face config.json. It gives the KV bytes per token."`
	GPU           string `key:"gpu" doc:"The kind of GPU, such as h100-sxm. It decides the engine's defaults. Overriding it estimates the costs on another."`
	TP            int    `key:"tp" aka:"tp_size" min:"0" max:"1024" doc:"Tensor parallel size, as in --tp-size. Overriding it estimates the costs with another."`
	PP            int    `key:"pp" aka:"pp_size" min:"0" max:"1024" doc:"Pipeline stages. They count toward GPUs and KV size, and are not simulated."`
	DP            int    `key:"dp" aka:"dp_size" min:"0" max:"1024" doc:"Data parallel ranks in one server. Each has its own queue and cache."`
	DPAttention   bool   `key:"dp_attention" doc:"The DP ranks share the tp GPUs and run in lock step, as with --attn-dp-size."`
	Replicas      int    `key:"replicas" min:"0" max:"4096" doc:"Servers behind the router; prefill servers in pd mode."`
	APIServers    int    `key:"api_servers" aka:"api_server_count" min:"0" max:"1024" doc:"vLLM's API processes in one server. Default: one for each DP rank."`

	WeightsGB       float64 `key:"weights_gb" unit:"gb" min:"0" max:"100000" doc:"Size of the model's weights, for an estimate on other hardware. Default: worked out from the model."`
	PricePerGPUHour float64 `key:"price_per_gpu_hour" min:"0" max:"1000000000" doc:"What one GPU costs for an hour, in your currency."`

	Scaling []Resize      `key:"scaling" doc:"Changes in the number of replicas during a run, in order of time."`
	Startup time.Duration `key:"startup" min:"0" doc:"Time until a new replica serves."`

	Frontend    Frontend    `key:"frontend" doc:"Time spent before the scheduler sees a request."`
	Prefill     Prefill     `key:"prefill" doc:"Cost of one prefill pass."`
	Decode      Decode      `key:"decode" doc:"Cost of one decode step, and the decode pool in pd mode."`
	Transfer    Transfer    `key:"transfer" doc:"Cost of moving KV from prefill to decode in pd mode."`
	Speculation Speculation `key:"speculation" doc:"Speculative decoding."`

	Overlap            bool          `key:"overlap" doc:"The next batch is built while one runs. In a file, the default is what the engine's release does."`
	SchedulePolicy     string        `key:"schedule_policy" enum:"fcfs,lpm" doc:"Order of the queue."`
	MixedChunk         bool          `key:"mixed_chunk" aka:"enable_mixed_chunk" doc:"Running requests decode inside prefill passes, as they always do on vLLM."`
	MaxQueuedRequests  int           `key:"max_queued_requests" aka:"max_num_queued_reqs" min:"0" doc:"Waiting requests per DP rank. On vLLM: waiting plus running, per server."`
	MaxQueuedTokens    int           `key:"max_queued_tokens" aka:"max_num_queued_tokens" unit:"tokens" min:"0" doc:"vLLM only: prompt tokens awaiting prefill, per API process."`
	MaxRunningRequests int           `key:"max_running_requests" aka:"max_num_seqs" min:"0" doc:"Running slots per DP rank."`
	WaitingTimeout     time.Duration `key:"waiting_timeout" doc:"A request that has queued this long is rejected."`
	AbortPoll          time.Duration `key:"abort_poll" doc:"How often the server looks whether a waiting client has hung up."`

	PriorityScheduling   bool `key:"priority_scheduling" aka:"enable_priority_scheduling" doc:"The streams' priorities order the queue."`
	PriorityThreshold    int  `key:"priority_threshold" min:"0" doc:"A waiter preempts a request that is worse by more than this. SGLang's default: 10."`
	NoPriorityPreemption bool `key:"no_priority_preemption" aka:"disable_priority_preemption" doc:"A waiter never takes a running request's slot."`

	Tenants []Tenant `key:"tenants" doc:"What a gateway does with single streams, before the router."`

	NotSimulated []string `key:"not_simulated" doc:"Settings of the server that predictions leave out, and warn of."`

	KV      KV      `key:"kv" doc:"The GPU's KV pool, per DP rank."`
	Host    Host    `key:"host" doc:"Host memory of one server."`
	HiCache HiCache `key:"hicache" doc:"The host cache tier."`
	Router  Router  `key:"router" doc:"The router or proxy in front."`
	Fit     FitInfo `key:"fit" doc:"Written by fit: how sure it is, and what it saw."`
	Rivals  []Rival `key:"rivals" doc:"Written by fit: changes to the costs that explain its evidence about as well."`

	given map[string]bool // keys that the file or an override named
	dir   string          // folder that a relative Model path starts from
}

// Frontend delays requests without occupying the GPU.
type Frontend struct {
	Latency    time.Duration `key:"latency" doc:"Network and HTTP time added to every request."`
	TokensPerS float64       `key:"tokens_per_s" unit:"rate" min:"0" doc:"Speed of tokenizing, one request after another."`
	PerRequest time.Duration `key:"per_request" doc:"Time to take in a request, one after another. It is the limit for tiny prompts."`
	Steps      float64       `key:"steps" min:"0" max:"1000" doc:"Decode steps for which a request is held before the scheduler sees it."`
}

// Prefill gives the time of a pass.
type Prefill struct {
	TokensPerS      float64       `key:"tokens_per_s" unit:"rate" min:"0" doc:"New tokens a second at short context, per DP rank."`
	Overhead        time.Duration `key:"overhead" doc:"Fixed time of each pass."`
	AttentionTokens int           `key:"attention_tokens" unit:"tokens" min:"0" doc:"Context length at which attention doubles the cost of a new token."`
	ChunkTokens     int           `key:"chunk_tokens" aka:"chunked_prefill_size" unit:"tokens" min:"0" doc:"New tokens in one pass. Default: the engine's on that gpu, or 8192 without one."`
	MaxRequests     int           `key:"max_requests" min:"0" doc:"Requests in one pass."`
	MinPass         time.Duration `key:"min_pass" doc:"The least time of a pass with any prefill in it."`
}

// Decode gives the time of a step. The second group of fields applies in PD mode.
type Decode struct {
	Step           time.Duration `key:"step" doc:"Fixed time of each step."`
	PerRequest     time.Duration `key:"per_request" doc:"Added for each running request."`
	Per1KTokens    time.Duration `key:"per_1k_tokens" doc:"Added for each 1,000 tokens of running context."`
	PerRootRequest time.Duration `key:"per_root_request" doc:"Added times the square root of the running requests, as more experts are read."`

	Replicas           int  `key:"replicas" min:"0" max:"4096" doc:"Decode servers. Default: as many as prefill servers."`
	TP                 int  `key:"tp" min:"0" max:"1024" doc:"Tensor parallel size of a decode server. Default: tp."`
	DP                 int  `key:"dp" min:"0" max:"1024" doc:"Its data parallel ranks. Default: dp."`
	DPAttention        bool `key:"dp_attention" doc:"They share its GPUs and run in lock step. Default: dp_attention."`
	MaxRunningRequests int  `key:"max_running_requests" min:"0" doc:"Running slots of a decode rank. Default: max_running_requests."`
	DeviceTokens       int  `key:"device_tokens" unit:"tokens" min:"0" doc:"KV pool of a decode rank. Default: kv.device_tokens."`
	ReservedTokens     int  `key:"reserved_tokens" unit:"tokens" min:"0" doc:"KV kept free there for each request's output. SGLang's default: 512."`
}

// Transfer gives the time from the end of prefill to the first token in PD mode.
type Transfer struct {
	Latency    time.Duration `key:"latency" doc:"Fixed time of a transfer."`
	TokensPerS float64       `key:"tokens_per_s" unit:"rate" min:"0" doc:"Speed at which the last chunk's KV is sent."`

	BootstrapTimeout time.Duration `key:"bootstrap_timeout" min:"0" doc:"Prefill gives up on a request that has waited this long for room on a decode rank. SGLang's default: 300s."`
	WaitingTimeout   time.Duration `key:"waiting_timeout" min:"0" doc:"A request fails if its KV has not arrived this long after it got room. SGLang's default: 300s."`
}

// Speculation makes each decode step, whose cost includes drafting, give several tokens.
type Speculation struct {
	AcceptLength float64 `key:"accept_length" aka:"accept_len" min:"1" max:"64" doc:"Tokens that a step gives each request, on average: accept len in SGLang's log."`
}

// Resize changes the number of replicas during a run. The newest go first, and a
// new one starts with empty caches.
type Resize struct {
	At             time.Duration `key:"at" min:"0" doc:"When, from the start of the run."`
	Replicas       int           `key:"replicas" min:"1" max:"4096" doc:"Servers from then on; prefill servers in pd mode."`
	DecodeReplicas int           `key:"decode_replicas" min:"1" max:"4096" doc:"Decode servers from then on."`
	Fail           bool          `key:"fail" doc:"Those that go drop their requests. Otherwise they finish them first."`
}

// Tenant is how a gateway treats one stream of a scenario.
type Tenant struct {
	Stream                string        `key:"stream" doc:"The stream's name."`
	Priority              int           `key:"priority" min:"-1000000000" max:"1000000000" doc:"Given to its requests, in place of their own. Larger is more important."`
	MaxConcurrentRequests int           `key:"max_concurrent_requests" min:"0" doc:"Its requests in flight. Further ones wait in the gateway."`
	QueueTimeout          time.Duration `key:"queue_timeout" min:"0" doc:"One that has waited there this long is rejected."`
	Replicas              int           `key:"replicas" min:"0" max:"4096" doc:"Servers for this stream alone, behind a router of their own. They come on top of replicas."`
}

// KV describes the GPU's pool and the size of a token in it.
type KV struct {
	DeviceTokens     int      `key:"device_tokens" unit:"tokens" min:"0" doc:"Pool size: max_total_num_tokens in SGLang's log."`
	PageTokens       int      `key:"page_tokens" aka:"page_size" unit:"tokens" min:"0" doc:"Cache hits are whole pages."`
	OutputReserve    *float64 `key:"output_reserve" unit:"share" doc:"Share of running requests' future output that admission keeps free. Default: the engine's own rule."`
	Conservativeness float64  `key:"conservativeness" aka:"schedule_conservativeness" min:"0" doc:"Scales what SGLang keeps free for replies that may stop early. Default: 1, or 0.3 with dp_attention."`
	NoPrefixCache    bool     `key:"no_prefix_cache" doc:"Prefix caching is turned off."`
	Dtype            string   `key:"dtype" enum:"bf16,fp16,fp8,fp4" doc:"Type of the KV cache. Default: the model's."`
	BytesPerToken    float64  `key:"bytes_per_token" min:"0" doc:"Per rank, from the server's log. It overrides the model's figure."`
	DraftLayers      int      `key:"draft_layers" min:"0" doc:"Layers of a speculative draft model, which also hold KV."`
}

// Host is the memory that one server may use.
type Host struct {
	MemoryGB  float64 `key:"memory_gb" unit:"gb" min:"0" doc:"What this server may use: its NUMA node when it is bound to one."`
	ReserveGB float64 `key:"reserve_gb" unit:"gb" min:"0" doc:"Kept free for everything but the cache."`
	NUMANodes int     `key:"numa_nodes" min:"0" doc:"Nodes over which that memory and the ranks are spread."`
}

// HiCache is the host tier. Any size turns it on; Tokens wins over SizeGB, and
// SizeGB over Ratio.
type HiCache struct {
	SizeGB         float64 `key:"size_gb" aka:"hicache_size" unit:"gb" min:"0" doc:"Per rank, as in --hicache-size."`
	Ratio          float64 `key:"ratio" min:"0" doc:"Host tokens over device tokens, as in --hicache-ratio."`
	Tokens         int     `key:"tokens" unit:"tokens" min:"0" doc:"The size in tokens, where no size or ratio is given."`
	WritePolicy    string  `key:"write_policy" enum:"write_through,write_through_selective,write_back" doc:"When the host gets its copy."`
	LoadTokensPerS float64 `key:"load_tokens_per_s" unit:"rate" min:"0" doc:"Speed of loading hits back to the GPU."`
}

// Router spreads requests over replicas and may cap those in flight.
type Router struct {
	Kind    string `key:"kind" enum:"smg,sglang-router,nginx" doc:"Whose rules apply. Default: a plain proxy, which never retries."`
	Version string `key:"version" doc:"Its release. Default: the newest known."`
	Policy  string `key:"policy" enum:"round_robin,least_loaded,cache_aware,power_of_two" doc:"Default: that of the kind, or round_robin."`

	MaxConcurrentRequests int           `key:"max_concurrent_requests" min:"0" doc:"Requests in flight over all replicas, decoding ones included."`
	RefillPerS            float64       `key:"refill_per_s" unit:"rate" min:"0" doc:"Places that the token bucket adds each second beyond the cap. With smg, a limit on the rate within it."`
	QueueSize             int           `key:"queue_size" min:"0" doc:"Requests that may wait for a place."`
	QueueTimeout          time.Duration `key:"queue_timeout" doc:"How long they may wait."`
	RetryAfter            time.Duration `key:"retry_after" doc:"The Retry-After that its rejections carry."`

	PrefillMaxInflight  int           `key:"prefill_max_inflight" min:"0" doc:"pd: requests for each prefill server that have not been prefilled yet."`
	PrefillQueueSize    int           `key:"prefill_queue_size" min:"0" doc:"Requests that may wait for such a place, over all servers."`
	PrefillQueueTimeout time.Duration `key:"prefill_queue_timeout" min:"0" doc:"How long they may wait."`

	Attempts  int  `key:"attempts" min:"0" max:"100" doc:"Tries in all for a request that a replica refuses; 1 is no retry. Default: that of the kind."`
	NoBreaker bool `key:"no_breaker" doc:"The kind's circuit breaker is turned off."`
}

// Scheduler returns Engine, or its default.
func (d *Deployment) Scheduler() string { return cmp.Or(d.Engine, servers.DefaultEngine) }

// Given reports whether the file or an override named the dotted key, which
// tells a stated zero from a key left out.
func (d *Deployment) Given(key string) bool { return d.given[key] }
