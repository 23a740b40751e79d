package mock

// simulatedVersion stands wherever an engine would give its version, so that a
// recorded run shows what it measured.
const simulatedVersion = "spillway-simulated"

// dialect is what differs between the engines' replies. Its values follow the
// captures that the tests compare them with. Fields that an engine always sends
// as null are mostly left out.
type dialect struct {
	owner      string // in /v1/models
	streamType string

	chat, completions style
	envelope          object // added to every reply and event
	usage             object // added to the token counts
	role              object // the delta that opens a chat stream
	tiers             bool   // it says, when asked, which tier a hit came from
	timings           bool

	refuse    func(fault) *refusal
	addRoutes func(*Server)
	series    func(*Server, snapshot) []series
	// ttftMetric names its histogram of TTFT, if it has one.
	ttftMetric string
}

// style is how a dialect writes one of OpenAI's two APIs.
type style struct {
	idPrefix             string
	chunk, choice, delta object // added at those levels
	finishWithToken      bool   // the last token's event carries the finish reason
	usageWithFinish      bool   // the finish event carries the usage, asked for or not
}

const (
	eventStream     = "text/event-stream"
	eventStreamUTF8 = eventStream + "; charset=utf-8"
)

var (
	sglangChoice = object{"logprobs": nil, "matched_stop": nil}
	plainChoice  = object{"logprobs": nil}
)

var dialects = map[string]*dialect{
	"sglang": {
		owner: "sglang", streamType: eventStreamUTF8,
		chat:        style{choice: sglangChoice, delta: object{"reasoning_content": nil}},
		completions: style{choice: sglangChoice, chunk: object{"usage": nil}, finishWithToken: true},
		usage:       object{"reasoning_tokens": 0, "completion_tokens_details": object{"reasoning_tokens": 0}},
		role:        object{"role": "assistant", "content": "", "reasoning_content": nil},
		tiers:       true,
		refuse:      sglangRefusal, addRoutes: addSGLangRoutes,
		series: sglangSeries, ttftMetric: "sglang:time_to_first_token_seconds",
	},
	"vllm": {
		owner: "vllm", streamType: eventStreamUTF8,
		chat:        style{idPrefix: "chatcmpl-", choice: plainChoice, finishWithToken: true},
		completions: style{idPrefix: "cmpl-", choice: object{"logprobs": nil, "stop_reason": nil}, finishWithToken: true},
		role:        object{"role": "assistant", "content": ""},
		refuse:      vllmRefusal, addRoutes: addVLLMRoutes,
		series: vllmSeries, ttftMetric: "vllm:time_to_first_token_seconds",
	},
	"llama.cpp": {
		owner: "llamacpp", streamType: eventStream,
		chat:        style{idPrefix: "chatcmpl-"},
		completions: style{idPrefix: "chatcmpl-", choice: plainChoice, usageWithFinish: true},
		envelope:    object{"system_fingerprint": simulatedVersion},
		role:        object{"role": "assistant", "content": nil},
		timings:     true,
		refuse:      llamaCppRefusal, addRoutes: addLlamaCppRoutes,
		series: llamaCppSeries,
	},
	"generic": {
		owner: "spillway", streamType: eventStream,
		chat:        style{idPrefix: "chatcmpl-", choice: plainChoice},
		completions: style{idPrefix: "cmpl-", choice: plainChoice},
		role:        object{"role": "assistant", "content": ""},
		refuse:      genericRefusal, addRoutes: func(*Server) {},
		series: func(*Server, snapshot) []series { return nil },
	},
}
