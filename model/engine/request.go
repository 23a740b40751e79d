package engine

import (
	"time"

	"github.com/spillway-llm/spillway/model/engine/internal/kvcache"
	"github.com/spillway-llm/spillway/model/engine/internal/route"
)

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
	// OutputLimit above zero is the most output that the client asks for, and all that
	// the scheduler knows. Zero asks for exactly OutputTokens, as a load test does.
	OutputLimit int
	Priority    int // larger is more important
	// KnownHit says that CachedTokens is an input, measured on a real server.
	KnownHit bool
	// IfKept makes that hit depend on the cache. It holds if all of Prompt but the last
	// segment is still there, and is otherwise cut to what is.
	IfKept bool
	// Ghost asks only for Ahead: the request is rejected on reaching the queue,
	// and takes no place in the router.
	Ghost bool
	Tag   int // the caller's

	CachedTokens   int // prompt tokens found in the cache
	HostTokens     int // those of them that came from the host
	ComputedTokens int // prefill spent on it, recomputation included
	Generated      int // up to date at each of its events
	Ahead          int // requests waiting when it reached the queue
	// Begun is when the first pass that holds it started.
	Begun time.Duration

	prompt   kvcache.Prompt
	arrived  time.Duration
	refusers []*route.Target // one for each try that failed; nil where there was no replica
	hungUp   bool            // its client has gone
	started  bool            // it has had its first token
	inRouter bool            // it holds a place in the router's limiter

	try
}

// try is a request's state on one replica. The router's retry starts it afresh.
type try struct {
	stage   stage
	aborted bool // the server is to drop it
	begun   bool // a pass has held it
	givenUp bool // PD: by prefill, which does not tell decode
	// The places that it holds: among its two replicas' requests in flight, in the
	// router's limit on prefills, and on its decode rank.
	inReplica, inDecodeReplica, inPrefillLimit, holdsRoom bool

	passes uint8  // built or running passes that hold it
	why    Cause  // it was aborted
	epoch  uint64 // tells its timers from those of earlier tries and uses

	replica, decodeReplica *replica
	worker                 *worker
	decoder                *decoder
	process                int // the API process that took it

	priority   int // as the queue that holds it sees it
	queued     time.Duration
	prev, next *Request // in that queue
	matched    int      // tokens cached, while the queue is sorted

	admission int64 // its number among admissions
	slot      int
	lease     kvcache.Lease
	target    int // tokens to have in KV before the next output token
	done      int // those of them computed or scheduled

	synced int64 // the batch's clock when Generated was last right
	finish int64 // that clock when it is complete
}

// length is the prompt and the output so far.
func (r *Request) length() int { return r.PromptTokens + r.Generated }

// history is the tokens of the prompt before its last segment.
func (r *Request) history() int {
	if segments := r.prompt.Segments; len(segments) > 0 {
		return r.prompt.Tokens - segments[len(segments)-1].Tokens
	}
	return 0
}

func (r *Request) outputLeft() int { return r.OutputTokens - r.Generated }

func (r *Request) mayStop() bool { return r.OutputLimit > 0 }

func (r *Request) outputLimit() int { return max(r.OutputLimit, r.OutputTokens) }

// outputGuess is the further output that a scheduler allows for.
func (r *Request) outputGuess() int { return min(r.outputLimit()-r.Generated, maxOutputGuess) }

type stage uint8

const (
	ended          stage = iota
	atRouter             // waiting for a place
	atPrefillLimit       // PD: waiting in the router for a prefill replica
	backingOff           // between the router's tries
	inFrontend           // on its way to the scheduler
	reserving            // PD: waiting for room on a decode rank
	stranded             // PD: it has that room, but prefill has given up on it
	inInbox              // not yet seen by the scheduler
	waiting
	prefilling
	moving      // PD: its KV is being transferred
	transferred // PD: waiting for a slot on its decode rank
	decoding
	retracted // PD: waiting for room there again
)
