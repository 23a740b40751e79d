// Package engine simulates an LLM server: admission, batching, cache tiers,
// replicas and their router. It has no clock, goroutine or I/O; the caller says
// what time it is.
//
// Read engine.go for the event loop, worker.go for how one rank builds and runs
// passes, and cache.go for the prefix cache. These invariants are tested: every
// request ends exactly once, time never runs backwards, cache tokens are
// conserved, and equal input gives equal output.
package engine

import "time"

// Scheduler says whose batching rules apply.
type Scheduler int

// The schedulers.
const (
	SGLang   Scheduler = iota // prefill before decode
	VLLM                      // decode shares each pass with prefill chunks
	LlamaCpp                  // as VLLM, but in fixed slots that own their KV
)

// Routing says how a replica is chosen.
type Routing int

// The routing policies.
const (
	RoundRobin Routing = iota
	LeastLoaded
	CacheAware
)

// WritePolicy says when the host tier gets its copy of a prefix.
type WritePolicy int

// The write policies.
const (
	WriteThrough   WritePolicy = iota // when it is computed
	WriteSelective                    // when it is used again
	WriteBack                         // when the GPU evicts it
)

// Costs are in seconds, since several are below a nanosecond. If all three
// decode costs are zero, a request ends with its first token.
type Costs struct {
	Latency  float64 // per request, before the scheduler
	Tokenize float64 // per prompt token, one request at a time

	Pass      float64 // per prefill pass
	Token     float64 // per new token
	Attention float64 // per new token and token of its context
	HostLoad  float64 // per token loaded from the host

	Step        float64 // per decode step
	StepRequest float64 // per running request
	StepToken   float64 // per token of running context

	Transfer      float64 // per PD transfer
	TransferToken float64 // per token of the last chunk
}

// Config describes the server. A zero limit limits nothing. Sizes are per rank.
type Config struct {
	Scheduler Scheduler
	Costs     Costs
	// Slowdown, if set, multiplies the time of each pass that starts at the
	// given time.
	Slowdown func(time.Duration) float64

	Overlap         bool // a pass is built while the one before it runs
	LPM             bool // longest prefix match first
	ChunkTokens     int
	PrefillRequests int // per pass
	MaxRunning      int
	MaxQueued       int // waiting requests; ignored in PD mode
	WaitingTimeout  time.Duration
	AbortPoll       time.Duration // a waiting request's hang-up is seen at multiples of this

	DeviceTokens  int
	PageTokens    int
	NoPrefixCache bool
	// OutputReserve is the share of future output that admission keeps free.
	// Nil means the scheduler's own rule: SGLang projects the peak, vLLM keeps none.
	OutputReserve *float64
	HostTokens    int
	WritePolicy   WritePolicy

	Replicas         int
	Ranks            int // DP ranks in each replica
	MaxInFlight      int // per replica: waiting plus running
	MaxBacklogTokens int // per replica: prompt tokens awaiting a first token
	Router           Router

	// DecodeRanks above zero turns PD mode on.
	DecodeRanks    int
	DecodeTokens   int // KV pool of a decode rank
	DecodeReserved int // tokens reserved beyond the prompt

	// EveryToken reports each token. Without it decode advances in closed form.
	EveryToken bool
}

// Router is the router's policy and its limiter, a token bucket.
type Router struct {
	Routing       Routing
	MaxConcurrent int
	RefillPerS    float64
	QueueSize     int
	QueueTimeout  time.Duration
}
