package scenarios

import (
	"slices"
	"time"
)

// Scenario is a workload and the targets that it should meet. Once loaded it
// is only read, so it is safe for concurrent use; change it through With.
type Scenario struct {
	Version int           `key:"version" min:"1" doc:"Format version: 1."`
	Name    string        `key:"name" doc:"Shown in reports. Default: the file's name."`
	Seed    uint64        `key:"seed" doc:"Fixes arrivals and sizes, but not the text."`
	Load    float64       `key:"load" above:"0" max:"1000000" doc:"Multiplies rates, burst sizes, concurrency and trace speed. Default: 1."`
	Growth  float64       `key:"growth" above:"0" max:"100000" doc:"So many times the users, who bring their own conversations and prefixes. Default: 1."`
	Warmup  time.Duration `key:"warmup" min:"0" doc:"Requests first sent before this time are left out of the statistics."`
	Client  Client        `key:"client" doc:"When clients give up and try again."`
	Streams []Stream      `key:"streams" doc:"Kinds of traffic, all sent at once."`
	SLO     SLO           `key:"slo" doc:"Targets over all streams."`

	dir    string // what trace paths are relative to
	window window // set by During
}

// Client is how every stream's clients react to a slow or refusing server.
type Client struct {
	Timeout          time.Duration `key:"timeout" min:"0" doc:"Hang up when no first token has come by then. Default: never."`
	Retries          int           `key:"retries" min:"0" max:"100" aka:"max_retries,retry" doc:"Further attempts after a rejection, a time-out or a passing failure."`
	Backoff          time.Duration `key:"backoff" above:"0" doc:"Wait before the first retry; it doubles each time. Default: 500ms."`
	MaxBackoff       time.Duration `key:"max_backoff" above:"0" doc:"Where the doubling stops. Default: 8s, or backoff if that is longer."`
	IgnoreRetryAfter bool          `key:"ignore_retry_after" doc:"Keep to the back-off even when the server asks for a longer wait."`
}

// StreamClient has the keys of Client, for one stream. Nil keeps the scenario's value.
type StreamClient struct {
	Timeout          *time.Duration `key:"timeout" min:"0" doc:"Hang up when no first token has come by then. 0 is never."`
	Retries          *int           `key:"retries" min:"0" max:"100" aka:"max_retries,retry" doc:"Further attempts after a rejection, a time-out or a passing failure."`
	Backoff          *time.Duration `key:"backoff" above:"0" doc:"Wait before the first retry; it doubles each time."`
	MaxBackoff       *time.Duration `key:"max_backoff" above:"0" doc:"Where the doubling stops."`
	IgnoreRetryAfter *bool          `key:"ignore_retry_after" doc:"Keep to the back-off even when the server asks for a longer wait."`
}

// Stream is one kind of traffic: generated from its keys, or read from a trace or a dataset.
type Stream struct {
	Name         string        `key:"name" doc:"Shown in reports, and usable in --set. Default: stream-0, stream-1 and so on."`
	Arrivals     Arrivals      `key:"arrivals" doc:"When conversations start. With a trace, it replaces the recorded times."`
	Prefix       Prefix        `key:"prefix" aka:"shared_prefix,system_prompt" doc:"Text that conversations share, before prompt_tokens."`
	PromptTokens Length        `key:"prompt_tokens" aka:"input_tokens,input_len,isl" doc:"New prompt tokens in each turn."`
	OutputTokens Length        `key:"output_tokens" aka:"max_tokens,output_len,osl,completion_tokens" doc:"Tokens generated in each turn."`
	OutputLimit  int           `key:"output_limit" unit:"tokens" min:"1" max:"100000000" doc:"The max_tokens that clients ask for, when replies stop by themselves. Default: replies have exactly the length asked for."`
	Priority     int           `key:"priority" min:"-1000000000" max:"1000000000" doc:"Larger is more important, whatever the engine's own order. Default: 0."`
	Turns        int           `key:"turns" min:"1" max:"10000" doc:"Requests in a conversation; each resends the history. Default: 1."`
	Think        time.Duration `key:"think" min:"0" doc:"Pause between a reply and the next turn."`
	ThinkDist    string        `key:"think_dist" enum:"fixed,exponential" doc:"exponential makes think the mean. Default: fixed."`
	Trace        Trace         `key:"trace" doc:"Replay a file instead of generating requests."`
	Dataset      Dataset       `key:"dataset" aka:"prompts" doc:"Take prompts and conversations from a file, instead of random words."`
	Model        string        `key:"model" aka:"lora,adapter" doc:"The model or LoRA adapter to ask for. Default: that of the run."`
	Body         string        `key:"body" unit:"json" aka:"extra_body" doc:"Further fields of each request, such as tools or temperature. null removes one."`
	Headers      string        `key:"headers" unit:"texts" aka:"header,extra_headers" doc:"Further headers of each request. ${NAME} is that environment variable."`
	Client       StreamClient  `key:"client" doc:"This stream's own time-out and retries. Keys left out are the scenario's."`
	Recorded     int           `key:"recorded" min:"1" doc:"Only in a RUN's copy of a replay: how many requests were replayed."`
	SLO          SLO           `key:"slo" doc:"Targets for this stream alone."`

	recording *recording // shared between copies of the scenario
	corpus    *corpus    // likewise
}

// Arrivals says when a stream's conversations start.
type Arrivals struct {
	Type        string        `key:"type" enum:"burst,poisson,constant,gamma,closed" doc:"Default: burst with size, closed with concurrency, gamma with cv, otherwise poisson."`
	Rate        float64       `key:"rate" unit:"rate" min:"0" max:"10000000" aka:"rps,qps,request_rate" doc:"Conversations started each second."`
	RampTo      *float64      `key:"ramp_to" unit:"rate" min:"0" max:"10000000" aka:"end_rate,target" doc:"The rate changes steadily to this over duration."`
	Stages      []Stage       `key:"stages" doc:"Periods of different rates, in place of rate and duration."`
	CV          float64       `key:"cv" min:"0.01" max:"30" doc:"gamma: standard deviation of the gaps over their mean. 1 is Poisson; more is burstier."`
	Size        int           `key:"size" min:"1" doc:"burst: conversations that start at once."`
	Every       time.Duration `key:"every" above:"0" aka:"interval,period" doc:"burst: time between bursts."`
	Bursts      int           `key:"bursts" min:"1" aka:"repeat,repeats,times" doc:"burst: how many bursts there are."`
	Concurrency int           `key:"concurrency" min:"1" max:"1000000" aka:"clients,users,max_concurrency" doc:"closed: clients, each starting a conversation when its last one ends."`
	Start       time.Duration `key:"start" min:"0" aka:"at,delay" doc:"When the stream begins."`
	Duration    time.Duration `key:"duration" above:"0" doc:"For how long conversations keep starting."`
	Count       int           `key:"count" min:"1" aka:"requests,num_prompts,conversations" doc:"Stop after starting this many conversations."`
}

// Stage is a period with a steady or steadily changing rate.
type Stage struct {
	Duration time.Duration `key:"duration" above:"0" doc:"Length of the stage."`
	Rate     *float64      `key:"rate" unit:"rate" min:"0" max:"10000000" doc:"Conversations started each second. Default: the rate at which the last stage ended."`
	RampTo   *float64      `key:"ramp_to" unit:"rate" min:"0" max:"10000000" aka:"end_rate,target" doc:"The rate changes steadily to this over the stage."`
}

// Prefix is a set of shared texts, of which each conversation begins with one.
type Prefix struct {
	Groups int     `key:"groups" min:"1" max:"1000000" doc:"Different prefixes. Default: 1."`
	Tokens int     `key:"tokens" unit:"tokens" min:"0" max:"100000000" doc:"Length of each."`
	Zipf   float64 `key:"zipf" min:"0" max:"100" doc:"The k-th prefix is chosen in proportion to 1/k^zipf. Default: 0, all alike."`
}

// Length is a number of tokens or a distribution of them.
type Length struct {
	Dist   string  `key:"dist" enum:"fixed,uniform,exponential,lognormal" aka:"type,distribution" doc:"Default: fixed."`
	Value  int     `key:"value" short:"true" unit:"tokens" min:"1" max:"100000000" doc:"fixed: the length."`
	Mean   int     `key:"mean" unit:"tokens" min:"1" max:"100000000" doc:"exponential: the mean."`
	Median int     `key:"median" unit:"tokens" min:"1" max:"100000000" aka:"p50" doc:"lognormal: the median."`
	P99    int     `key:"p99" unit:"tokens" min:"1" max:"100000000" doc:"lognormal: the 99th percentile."`
	Sigma  float64 `key:"sigma" above:"0" max:"5" doc:"lognormal: standard deviation of the logarithm, in place of p99."`
	Min    int     `key:"min" unit:"tokens" min:"1" max:"100000000" doc:"Shortest length; shorter draws are raised to it."`
	Max    int     `key:"max" unit:"tokens" min:"1" max:"100000000" doc:"Longest length; longer draws are cut to it."`
}

// Trace names recorded traffic to replay, and the part of it to use.
type Trace struct {
	Path        string        `key:"path" short:"true" doc:"A trace file, gzipped or not, or a folder or glob of them. Relative to the scenario file."`
	Format      string        `key:"format" enum:"mooncake,bailian,azure,burstgpt,weka,table" doc:"The trace's format. Detected if left out."`
	Speedup     float64       `key:"speedup" above:"0" doc:"How many times faster than recorded the requests arrive. Default 1."`
	From        time.Duration `key:"from" min:"0" doc:"Start of the window to replay, in the trace's own time from its first request."`
	To          time.Duration `key:"to" min:"0" doc:"End of the window, not included. Default: the end of the trace."`
	MaxRequests int           `key:"max_requests" min:"0" doc:"Replay at most this many requests of the window."`
	BlockTokens int           `key:"block_tokens" unit:"tokens" min:"0" doc:"Tokens that each hash id stands for. Detected if left out."`
	Stagger     time.Duration `key:"stagger" min:"0" doc:"Time between the starts of WEKA sessions. Default: all start together."`
}

// Dataset names a file of real prompts, and the part of it to use.
type Dataset struct {
	Path             string  `key:"path" short:"true" doc:"Messages or an OpenAI batch in JSON Lines, ShareGPT's JSON, or one prompt a line. Relative to the scenario file."`
	MaxConversations int     `key:"max_conversations" min:"1" aka:"max_requests,limit" doc:"Read only so many."`
	Shuffle          bool    `key:"shuffle" doc:"Send them in an order that the seed picks. Default: the file's."`
	Fresh            bool    `key:"fresh" doc:"Start each prompt with a few words that are new in each run and each pass over the file, so that none hits the cache of an earlier one."`
	CharsPerToken    float64 `key:"chars_per_token" min:"0.5" max:"20" doc:"ASCII characters in a token, by which predictions estimate lengths. Default: 4."`
}

// SLO holds targets. A zero time or a nil share sets none.
type SLO struct {
	TTFTMean     time.Duration `key:"ttft_mean" above:"0" doc:"Highest mean time to first token."`
	TTFTP50      time.Duration `key:"ttft_p50" above:"0" aka:"ttft_median" doc:"Highest median time to first token."`
	TTFTP90      time.Duration `key:"ttft_p90" above:"0" doc:"Highest 90th percentile of time to first token."`
	TTFTP95      time.Duration `key:"ttft_p95" above:"0" doc:"Highest 95th percentile of time to first token."`
	TTFTP99      time.Duration `key:"ttft_p99" above:"0" aka:"ttft,max_ttft,p99_ttft" doc:"Highest 99th percentile of time to first token."`
	ITLP95       time.Duration `key:"itl_p95" above:"0" aka:"tpot_p95" doc:"Highest 95th percentile of inter-token latency."`
	ITLP99       time.Duration `key:"itl_p99" above:"0" aka:"itl,tpot,tpot_p99" doc:"Highest 99th percentile of inter-token latency."`
	E2EP95       time.Duration `key:"e2e_p95" above:"0" aka:"latency_p95" doc:"Highest 95th percentile of end-to-end time."`
	E2EP99       time.Duration `key:"e2e_p99" above:"0" aka:"e2e,latency_p99" doc:"Highest 99th percentile of end-to-end time."`
	MaxGapP99    time.Duration `key:"max_gap_p99" above:"0" aka:"max_gap,stall" doc:"Highest 99th percentile of a reply's longest pause between tokens."`
	AnswerP99    time.Duration `key:"answer_p99" above:"0" aka:"answer,ttfo,ttfat" doc:"Highest 99th percentile of the time to the first token that is not reasoning."`
	MaxRejected  *float64      `key:"max_rejected" unit:"share" aka:"max_429,rejected_rate" doc:"Highest share of attempts that the server sheds."`
	MaxAbandoned *float64      `key:"max_abandoned" unit:"share" doc:"Highest share of attempts that clients give up on."`
	MaxFailed    *float64      `key:"max_failed" unit:"share" aka:"max_errors" doc:"Highest share of attempts that fail."`
	MinGoodput   *float64      `key:"min_goodput" unit:"share" doc:"Lowest share of attempts that are ok within the latency targets. A retry counts again."`
	MinHitRate   *float64      `key:"min_hit_rate" unit:"share" doc:"Lowest share of prompt tokens found in the cache."`
}

// Segment is a stretch of a prompt. Its ID stands for the segment and
// everything before it, and one ID always has one length.
type Segment = struct {
	ID     uint64
	Tokens int
}

// Entry is one request of a trace or a replay.
type Entry struct {
	At time.Duration
	// Session joins the entries of one conversation. Zero is none.
	Session int
	// Prompt is nil for a prompt that shares nothing. If it is shorter than
	// PromptTokens, the rest is distinct.
	Prompt                     []Segment
	PromptTokens, OutputTokens int
	// CachedTokens is a hit that was reported without the prefix's identity.
	CachedTokens int
	Warmup       bool
	// Priority and OutputLimit are as the stream's keys, which they replace unless they are 0.
	Priority, OutputLimit int
}

// ClosedLoop reports whether some send time depends on the server's replies.
func (s *Scenario) ClosedLoop() bool {
	for i := range s.Streams {
		st := &s.Streams[i]
		if st.mostTurns() > 1 || st.Arrivals.kind() == closed || s.ClientOf(i).Retries > 0 {
			return true
		}
	}
	return false
}

// Repeats reports whether any part of an attempt's prompt may be sent again.
func (s *Scenario) Repeats(a *Attempt) bool {
	sharesNothing := len(a.Prompt) == 1 && a.Prompt[0].ID&private != 0
	return !sharesNothing || s.Streams[a.Stream].Turns > 1 || s.ClientOf(a.Stream).Retries > 0
}

// ClientOf returns the client of a stream: the scenario's, with the stream's own keys laid over it.
func (s *Scenario) ClientOf(stream int) Client {
	c, own := s.Client, s.Streams[stream].Client
	override(&c.Timeout, own.Timeout)
	override(&c.Retries, own.Retries)
	override(&c.Backoff, own.Backoff)
	override(&c.MaxBackoff, own.MaxBackoff)
	override(&c.IgnoreRetryAfter, own.IgnoreRetryAfter)
	return c
}

func override[T any](value, with *T) {
	if with != nil {
		*value = *with
	}
}

// WithClients returns a copy of s in which each stream has the client that change makes of its own.
func (s *Scenario) WithClients(change func(stream int, c *Client)) *Scenario {
	changed := *s
	changed.Streams = slices.Clone(s.Streams)
	for i := range changed.Streams {
		c := s.ClientOf(i)
		change(i, &c)
		first, longest := c.backoffs()
		changed.Streams[i].Client = StreamClient{&c.Timeout, &c.Retries, &first, &longest, &c.IgnoreRetryAfter}
	}
	return &changed
}

// Prioritized reports whether any request has a priority other than 0. If so,
// every request should be sent with its own, since servers rank one that has none last or first.
func (s *Scenario) Prioritized() bool {
	for i := range s.Streams {
		st := &s.Streams[i]
		inEntries := st.recording != nil && st.recording.prioritized
		if st.Priority != 0 || inEntries {
			return true
		}
	}
	return false
}
