package record

import "time"

// Summary describes a run's attempts, apart from those of the warm-up.
// Times are in seconds, and rates are shares of Requests from 0 to 1.
type Summary struct {
	Kind   Kind   `json:"kind,omitempty"`
	Stream string `json:"stream,omitempty"` // set when it covers just one

	Requests      int      `json:"requests"` // attempts, retries included
	Outcomes      Outcomes `json:"outcomes"`
	RejectedRate  float64  `json:"rejected_rate"`
	AbandonedRate float64  `json:"abandoned_rate"`
	FailedRate    float64  `json:"failed_rate"`
	// RejectedByCode counts rejections by effective status, and Reasons all
	// attempts that were not ok by their reason.
	RejectedByCode map[int]int    `json:"rejected_by_code,omitempty"`
	Reasons        map[string]int `json:"reasons,omitempty"`
	Final          Final          `json:"final"`
	Warmup         int            `json:"warmup"` // attempts left out
	// OneBurst says that all the attempts were due at the same instant.
	OneBurst bool `json:"one_burst,omitempty"`

	// HitRate is cached tokens over prompt tokens, in ok attempts. It means
	// nothing unless CacheReported. Some servers leave the count out when it is
	// zero, so an attempt without one counts as a miss.
	HitRate       float64 `json:"hit_rate"`
	CacheReported bool    `json:"cache_reported"`

	Replies Replies `json:"replies,omitzero"`

	// These five cover ok attempts. ITL is each attempt's mean time between tokens, MaxGap its
	// longest pause, and Answer its time to the first token that is not reasoning.
	TTFT   Stats `json:"ttft_s"`
	ITL    Stats `json:"itl_s"`
	E2E    Stats `json:"e2e_s"`
	MaxGap Stats `json:"max_gap_s"`
	Answer Stats `json:"answer_s"`

	RejectTime Stats `json:"reject_time_s"` // how long rejections took
	Lateness   Stats `json:"lateness_s"`    // sent minus scheduled

	Duration     float64    `json:"duration_s"`    // from the first send to the last end
	PromptTokens int        `json:"prompt_tokens"` // of ok attempts
	OutputTokens int        `json:"output_tokens"` // of ok attempts
	Throughput   Throughput `json:"throughput"`
	Goodput      float64    `json:"goodput"` // the share of attempts that was ok within the targets

	Streams  []Summary `json:"streams,omitempty"` // by name, when there are several
	Warnings []Warning `json:"warnings"`
}

// Of returns the summary of one stream, if the run has it.
func (s Summary) Of(stream string) (Summary, bool) {
	for _, part := range s.Streams {
		if part.Stream == stream {
			return part, true
		}
	}
	if len(s.Streams) == 0 && s.Stream == stream {
		return s, true
	}
	return Summary{}, false
}

// Outcomes counts by outcome.
type Outcomes struct {
	OK        int `json:"ok"`
	Rejected  int `json:"rejected"`
	Abandoned int `json:"abandoned"`
	Failed    int `json:"failed"`
}

// Replies counts the ok attempts that have each of these marks of a Request.
type Replies struct {
	Buffered   int `json:"buffered"`
	Unanswered int `json:"unanswered"`
	CalledTool int `json:"called_tool"`
	Malformed  int `json:"malformed"`
}

// bufferedOneIn replies may come in one piece by chance, as when the client is slow to read a short one.
const bufferedOneIn = 10

// Buffered reports whether so many replies were held back that the times between tokens are unknown.
func (s Summary) Buffered() bool { return s.Replies.Buffered*bufferedOneIn > s.Outcomes.OK }

// Final counts each request once, by its last attempt: what users saw.
type Final struct {
	Requests int      `json:"requests"`
	Outcomes Outcomes `json:"outcomes"`
	// Goodput is the share of requests that were served within the targets, with
	// each one's wait running from its first send. A request that still awaits a
	// retry is not among Requests, but it counts here, as lost.
	Goodput float64 `json:"goodput"`
}

// Throughput is per second of the summary's Duration.
type Throughput struct {
	Offered      float64 `json:"offered_per_s"`  // all attempts
	Requests     float64 `json:"requests_per_s"` // ok attempts
	Good         float64 `json:"good_per_s"`     // ok within the targets
	PromptTokens float64 `json:"prompt_tokens_per_s"`
	OutputTokens float64 `json:"output_tokens_per_s"`
}

// Targets are the latencies within which an ok attempt counts toward goodput.
// Zero sets no target.
type Targets struct {
	TTFT, ITL, E2E, MaxGap, Answer time.Duration
	// Streams holds the targets of streams that have their own, in place of the above.
	Streams map[string]Targets
}

// Met reports whether r was ok and within the targets of its stream.
func (t Targets) Met(r *Request) bool {
	_, met := t.of(r.Stream).slack(r)
	return met
}

// of returns the targets of one stream.
func (t Targets) of(stream string) Targets {
	if own, ok := t.Streams[stream]; ok {
		return own
	}
	return t
}

// slack reports whether r met these very targets, and if so, how much longer
// its user could have waited for it.
func (t Targets) slack(r *Request) (slack time.Duration, met bool) {
	if r.Outcome != OK || !t.keptPace(r) || t.Answer > 0 && r.Unanswered {
		return 0, false
	}
	slack = forever
	if t.TTFT > 0 {
		slack = t.TTFT - r.TTFT
	}
	if t.E2E > 0 {
		slack = min(slack, t.E2E-r.E2E)
	}
	if t.Answer > 0 {
		slack = min(slack, t.Answer-max(r.Answer, r.TTFT))
	}
	return slack, slack >= 0
}

// keptPace reports whether r met the targets between tokens, which a reply that was held back does not.
func (t Targets) keptPace(r *Request) bool {
	if t.ITL == 0 && t.MaxGap == 0 {
		return true
	}
	itl, _ := r.ITL()
	tooSlow := t.ITL > 0 && itl > t.ITL
	paused := t.MaxGap > 0 && r.MaxGap > t.MaxGap
	return !tooSlow && !paused && !r.Buffered
}
