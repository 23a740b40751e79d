package engine

import "time"

// Segment is a piece of a prompt. Its ID stands for it and for all that comes
// before it, and always has the same length.
type Segment = struct {
	ID     uint64
	Tokens int
}

// Request is one attempt. The caller fills in the first group of fields and must
// leave the value alone from Submit until its last event; then it may be reused.
type Request struct {
	Prompt       []Segment // may be nil for a prompt that shares nothing
	PromptTokens int
	OutputTokens int
	// KnownHit says that CachedTokens is an input, measured on a real server.
	KnownHit bool
	// Ghost asks only for Ahead: the request is rejected on reaching the queue.
	Ghost bool
	Tag   int // the caller's

	CachedTokens   int // prompt tokens found in the cache
	HostTokens     int // those of them that came from the host
	ComputedTokens int // prefill spent on it, recomputation included
	Generated      int // up to date at each of its events
	Ahead          int // requests waiting when it reached the queue

	stage     stage
	hungUp    bool // its client has gone
	cancelled bool // and the server knows
	started   bool // it has had its first token
	counted   bool // it holds a place in its replica and the router
	arrived   time.Duration
	queued    time.Duration
	epoch     uint64 // tells this use of the value from earlier ones
	replica   *replica
	worker    *worker
	decoder   *decodeRank

	target   int   // tokens to have in KV before the next output token
	done     int   // those of them computed or scheduled
	leaf     *node // deepest node that it locks
	locked   int   // tokens on that path
	segment  int   // first segment not wholly on that path
	offset   int   // where that segment starts
	private  int   // KV that it holds outside the tree
	order    int64 // rank among admissions
	slot     int
	passes   int // built or running passes that hold it
	priority int
	reserved int // PD: KV promised by its decode rank

	joined int64 // step count at which Generated was last right
	finish int64 // step count at which it is complete
	index  int   // place in the batch's heap
}

type stage uint8

const (
	ended      stage = iota
	atRouter         // waiting for a place
	inFrontend       // on its way to the scheduler, or in its inbox
	reserving        // PD: waiting for room on a decode rank
	waiting
	prefilling
	moving // PD: its KV is being transferred
	decoding
)

// EventKind says what happened to a request.
type EventKind int

// A request's last event is exactly one of Finished, Rejected and Cancelled.
const (
	FirstToken EventKind = iota
	Token                // a later token, with Config.EveryToken
	Finished
	Rejected
	Cancelled
)

// Cause says why a request was rejected.
type Cause int

// The causes.
const (
	QueueFull      Cause = iota + 1 // Config.MaxQueued
	WaitingTimeout                  // Config.WaitingTimeout
	InFlightFull                    // Config.MaxInFlight
	BacklogFull                     // Config.MaxBacklogTokens
	RouterFull                      // Router.MaxConcurrent
	RouterTimeout                   // Router.QueueTimeout
	TooLong                         // the prompt can never fit the KV pool: an error, not shedding
)

// Event is something that a client would see.
type Event struct {
	Kind    EventKind
	At      time.Duration
	Request *Request
	Cause   Cause
}

// Load is the state of the server, summed over ranks, and its totals so far.
type Load struct {
	Waiting      int // in the schedulers' queues
	Reserving    int // PD: waiting for room on a decode rank
	Transferring int
	Running      int // prefilling or decoding
	UsedTokens   int // KV that cannot be evicted
	HostTokens   int

	PrefillTokens  int64 // computed
	CachedTokens   int64
	HostHitTokens  int64
	DecodedTokens  int64
	Retractions    int
	PeakWaiting    int // on one rank, as are the next two
	PeakRunning    int
	PeakUsedTokens int

	// Seconds, as a mean over the ranks that do such work.
	PrefillTime float64
	DecodeTime  float64
	SlotWait    float64 // while the queue's head lacked a slot
	KVWait      float64 // while it lacked KV
}
