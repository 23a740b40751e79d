package sim

import (
	"time"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/record"
)

// Trial chooses one draw of a scenario.
type Trial struct {
	Seed uint64
	// Uncertain also draws the server's speed from what Deployment.Fit allows.
	Uncertain bool
	// Record, if set, is given each attempt as it ends. It must not keep the pointer.
	Record func(*record.Request)
}

// Setup is a Trial, with what else may befall the fleet.
type Setup struct {
	Trial
	// Slow makes an Uncertain server as slow as the fit allows nine times in ten.
	Slow bool
	// ExcusesLost leaves out of the summary the attempts that a failing replica takes with it.
	ExcusesLost bool
	// Steer, if set, may resize the shared pool. It is called at time 0, and then at each time that it returns, for
	// as long as the draw lasts.
	Steer func(now time.Duration, pool *engine.Engine) (next time.Duration)

	watch *watch // nil for none
}

// Result is the outcome of one draw.
type Result struct {
	Summary record.Summary
	Work

	longestPrompt int
}

// Work is what the server did, which clients cannot see. Times are in seconds,
// as a mean over ranks.
type Work struct {
	PrefillTokens int64 `json:"prefill_tokens"`  // computed
	WastedTokens  int64 `json:"wasted_tokens"`   // those of them spent on attempts that were not ok
	CachedTokens  int64 `json:"cached_tokens"`   // found in either tier
	HostHitTokens int64 `json:"host_hit_tokens"` // those of them loaded from the host
	Retractions   int   `json:"retractions"`

	PeakWaiting  int `json:"peak_waiting"` // on one rank, as are the next two
	PeakRunning  int `json:"peak_running"`
	PeakKVTokens int `json:"peak_kv_tokens"`

	PrefillTime float64 `json:"prefill_s"`
	DecodeTime  float64 `json:"decode_s"`
	SlotWait    float64 `json:"slot_wait_s"` // while the queue's head lacked a slot
	KVWait      float64 `json:"kv_wait_s"`   // while it lacked KV
	// Recovery is the longest time from a client giving up or being turned away
	// until no request was waiting for prefill.
	Recovery float64 `json:"recovery_s"`
}

// Bottleneck names what held the server back most: "prefill", "kv", "slots" or "decode".
func (w Work) Bottleneck() string {
	held := max(w.KVWait, w.SlotWait)
	switch {
	case w.PrefillTime >= max(w.DecodeTime, held):
		return "prefill"
	case held < w.DecodeTime/2: // for most of its steps, nothing waited for room
		return "decode"
	case w.KVWait > w.SlotWait:
		return "kv"
	}
	return "slots"
}
