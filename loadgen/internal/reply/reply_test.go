package reply

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/spillway-llm/spillway/internal/recorded"
	"github.com/spillway-llm/spillway/loadgen/internal/codec"
	"github.com/spillway-llm/spillway/loadgen/internal/sse"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	ok        = "ok 200"
	badStream = "failed 200 bad_stream"
)

var (
	roleEvent   = delta(`"role":"assistant","content":""`)
	tokenEvent  = delta(`"content":" a"`)
	finishEvent = data(`{"choices":[{"delta":{},"finish_reason":"length"}]}`)
	doneEvent   = data("[DONE]")
)

func data(json string) string { return "data: " + json + "\n\n" }

func delta(members string) string {
	return data(`{"choices":[{"delta":{` + members + `},"finish_reason":null}]}`)
}

func byteAtATime(body string) io.Reader { return iotest.OneByteReader(strings.NewReader(body)) }

// judgeResponse reads a response as an exchange would, and sums it up as "outcome code reason".
func judgeResponse(api string, resp *http.Response) (Reply, string) {
	r := New()
	decoder, _ := codec.Named(api)
	if err := r.Read(resp, decoder, Want{MaxTokens: 1000}, func(bool) {}); err != nil {
		r.Broke(err, nil, false)
	}
	return r, strings.TrimSpace(fmt.Sprint(r.Outcome, " ", r.Code, " ", r.Reason))
}

func judge(api string, status int, body io.Reader) (Reply, string) {
	return judgeResponse(api, &http.Response{StatusCode: status, Body: io.NopCloser(body)})
}

func TestRecordedReplies(t *testing.T) {
	want := map[string]string{
		"ok": ok, "cached": ok, "host-hit": ok, "no-cache-report": ok, "no-usage": ok,
		"too-long": "failed 400 bad_request", "aborted": "failed 200 server_error",
		"waiting-timeout": "rejected 503 queue_timeout", "running-timeout": "rejected 503 shed",
		"sglang/queue-full": "rejected 503 queue_full", "llmd/queue-full": "rejected 429 queue_full",
		"vllm/queue-full": "rejected 503 in_flight", "queue-full-in-band": "rejected 503 in_flight",
		"token-backlog": "rejected 503 token_backlog", "nginx-limit": "rejected 429 shed",
	}
	used := map[string]bool{}
	for _, name := range recorded.Names(t, "*/*-*-*") {
		server, file := path.Split(name)
		parts := strings.SplitN(file, "-", 3)
		api, kind := parts[0], parts[2]
		if want[kind] == "" {
			kind = server + kind
		}
		if want[kind] == "" {
			continue
		}
		used[kind] = true
		//nolint:bodyclose // In memory.
		r, got := judgeResponse(strings.Replace(api, "generate", "sglang", 1), recorded.Reply(t, name))
		if got != want[kind] {
			t.Errorf("%s: %s (%s), want %s", name, got, r.Message, want[kind])
		}
		if kind == "cached" || kind == "host-hit" {
			wantAHit(t, name, r)
		}
	}
	if len(used) != len(want) {
		t.Errorf("recordings were found only for %v", used)
	}
}

func wantAHit(t *testing.T, name string, r Reply) {
	t.Helper()
	if r.Cached < r.Prompt/2 || r.Cached >= r.Prompt || r.Output != r.Pieces && !r.Buffered {
		t.Errorf("%s: %d cached of %d, and %d tokens in %d events", name, r.Cached, r.Prompt, r.Output, r.Pieces)
	}
}

type streamCase struct {
	name, want string
	pieces     int
	body       string
}

// streams are by API.
var streams = map[string][]streamCase{
	"chat": {
		{"a role is no token", ok, 1, roleEvent + tokenEvent + finishEvent + doneEvent},
		{"reasoning", ok, 1, delta(`"reasoning":"a"`) + doneEvent},
		{"reasoning_content", ok, 1, delta(`"content":null,"reasoning_content":"a"`) + doneEvent},
		{"tool call", ok, 1, delta(`"tool_calls":[]`) + delta(`"tool_calls":[{"index":0}]`) + doneEvent},
		{"comments and other fields", ok, 1,
			": ping\n\n:\nid: 1\nretry: 5\nevent: message\n" + tokenEvent + "data:\n\n" + doneEvent},
		{"CR", ok, 2, strings.ReplaceAll(tokenEvent+tokenEvent+doneEvent, "\n", "\r")},
		{"byte order mark", ok, 1, "\ufeff" + tokenEvent + doneEvent},

		{"empty", badStream, 0, ""},
		{"no output", badStream, 0, roleEvent + finishEvent + data(`{"usage":{"completion_tokens":9}}`) + doneEvent},
		{"cut between events", badStream, 1, tokenEvent},
		{"cut in an event", badStream, 1, tokenEvent + `data: {"choices":[{"finish_reason":"length"`},
		{"error after the finish", "failed 500 server_error", 1,
			tokenEvent + finishEvent + data(`{"error":{"message":"x","code":500}}`) + doneEvent},
		{"error event", "failed 200 server_error", 1, tokenEvent + "event: error\ndata: boom\n\n" + doneEvent},
		{"error field", "failed 400 bad_request", 0, `error: {"code":400,"message":"too long"}` + "\n\n"},
		{"not a stream", ok, 1, `{"choices":[{"message":{"content":"a"}}]}`},
		{"a page", badStream, 0, "<html>\n<body>hello</body>\n</html>\n"},
		{"lost KV", "failed 500 kv_transfer", 0,
			data(`{"error":{"message":"Decode transfer failed with exception KVTransferError(1)","code":500}}`)},
		{"endless", "failed 200 runaway", 2065, strings.Repeat(tokenEvent, 3000)},

		{"error body in a 200", "rejected 429 shed", 0, "{\n \"error\": {\"message\": \"busy\", \"code\": 429}\n}"},
		{"old SGLang abort", "rejected 503 shed", 0,
			roleEvent + data(`{"choices":[{"delta":{},"finish_reason":"abort"}]}`) + doneEvent},
		{"retracted, then shed", "rejected 503 queue_full", 1,
			tokenEvent + data(`{"error":{"message":"The request queue is full.","code":503}}`)},
		{"router's broken JSON", "rejected 503 shed", 0, `data: {'error': {"message":"x","status":503}}`},
		{"TGI chat", "rejected 429 in_flight", 0,
			data(`{"error":{"message":"Model is overloaded","http_status_code":422}}`)},
		{"TGI native", "rejected 429 in_flight", 0, data(`{"error":"Model is overloaded","error_type":"overloaded"}`)},
	},
	"completions": {
		{"one event and no DONE", ok, 1, data(`{"choices":[{"text":"a","finish_reason":"length"}]}`)},
		{"no space, several lines", ok, 1, "data:{\"choices\":\ndata:[{\"text\":\"é世\"}]}\n\ndata:[DONE]"},
		{"CRLF", ok, 1,
			strings.ReplaceAll("data: {\"choices\":\ndata: [{\"text\":\"a\"}]}\n\n"+doneEvent, "\n", "\r\n")},
		{"long line", ok, 1, data(`{"choices":[{"text":"`+strings.Repeat("a", 200<<10)+`"}]}`) + doneEvent},
		{"output that looks like an error", ok, 1,
			data(`{"error":null,"choices":[{"text":"{\"error\":\"queue is full\"}"}]}`) + doneEvent},
	},
	"responses": {
		{"reasoning, then a call", ok, 3, data(`{"type":"response.reasoning_text.delta","delta":"a"}`) +
			data(`{"type":"response.output_item.added","output_index":1,"item":{"type":"function_call"}}`) +
			data(`{"type":"response.function_call_arguments.delta","output_index":1,"delta":"{}"}`) +
			data(`{"type":"response.incomplete","response":{"status":"incomplete","error":null}}`)},
		{"cut", badStream, 1, data(`{"type":"response.output_text.delta","delta":"a"}`)},
		{"failed", "failed 200 server_error", 0,
			data(`{"type":"response.failed","response":` +
				`{"status":"failed","error":{"code":"server_error","message":"x"}}}`)},
		{"error event", "rejected 429 shed", 0, data(`{"type":"error","code":"rate_limit_exceeded","message":"x"}`)},
	},
	"anthropic": {
		{"thinking, then a call", ok, 3, data(`{"type":"ping"}`) +
			data(`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"a"}}`) +
			data(`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"a"}}`) +
			data(`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","input":{}}}`) +
			data(`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{}"}}`) +
			data(`{"type":"message_stop"}`)},
		{"cut", badStream, 1, data(`{"type":"content_block_delta","delta":{"type":"text_delta","text":"a"}}`)},
		{"overloaded", "rejected 529 shed", 0,
			"event: error\n" + data(`{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`)},
	},
	"sglang": {
		{"ids without text", ok, 1,
			data(`{"text":"","meta_info":{"completion_tokens":1,"finish_reason":{"type":"length"}}}`) + doneEvent},
		{"text without counts", ok, 2, data(`{"text":"a","meta_info":{}}`) + data(`{"text":"a b"}`) + doneEvent},
		{"a count that stays", ok, 1,
			strings.Repeat(data(`{"text":"a","meta_info":{"completion_tokens":1}}`), 2) + doneEvent},
		{"aborted by hand", "failed 200 server_error", 0,
			data(`{"text":"","meta_info":{"finish_reason":{"type":"abort","message":"Abort in waiting queue"}}}`)},
	},
}

func TestStreams(t *testing.T) {
	for api, cases := range streams {
		for _, c := range cases {
			// A byte at a time splits every character and line end.
			for _, body := range []io.Reader{strings.NewReader(c.body), byteAtATime(c.body)} {
				if r, got := judge(api, http.StatusOK, body); got != c.want || r.Pieces != c.pieces {
					t.Errorf("%s: %s (%s) after %d tokens, want %s after %d",
						c.name, got, r.Message, r.Pieces, c.want, c.pieces)
				}
			}
		}
	}
}

func TestBrokenConnectionAfterTheFinishIsNotOK(t *testing.T) {
	body := io.MultiReader(strings.NewReader(tokenEvent+finishEvent), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, got := judge("chat", http.StatusOK, body); got != badStream {
		t.Error(got)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestEndlessLineEnds(t *testing.T) {
	if r, _ := judge("chat", http.StatusOK, endless('a')); r.Message != sse.ErrTooLarge.Error() {
		t.Error(r.Verdict)
	}
}

func FuzzReply(f *testing.F) {
	for _, cases := range streams {
		for _, c := range cases {
			if len(c.body) < 1000 {
				f.Add(http.StatusOK, c.body)
			}
		}
	}
	f.Add(http.StatusServiceUnavailable, `{"object":"error","message":"The request queue is full.","code":503}`)
	f.Fuzz(func(t *testing.T, status int, body string) {
		for api := range streams {
			whole, got := judge(api, status, strings.NewReader(body))
			split, again := judge(api, status, byteAtATime(body))
			if got != again || whole.Pieces != split.Pieces {
				t.Errorf("%s: %s whole, but %s a byte at a time", api, got, again)
			}
			if whole.Outcome == record.OK && (whole.Pieces == 0 || status != http.StatusOK) {
				t.Errorf("%s: ok without output", api)
			}
		}
	})
}

// longStream repeats one token's event from a recording.
func longStream(t testing.TB, recording string, tokens int) []byte {
	t.Helper()
	event := strings.SplitAfter(recorded.Page(t, recording), "\n\n")[1]
	var stream []byte
	for n := 1; n <= tokens; n++ {
		// Only /generate has these, and repeats all its output in each event.
		stream = append(stream, strings.NewReplacer(
			`{"text":"`, `{"text":"`+strings.Repeat(" word", n),
			`"output_ids":[`, `"output_ids":[`+strings.Repeat("1234,", n),
			`"completion_tokens":2`, fmt.Sprint(`"completion_tokens":`, n),
		).Replace(event)...)
	}
	return append(stream, doneEvent...)
}

func BenchmarkReadToken(b *testing.B) {
	const tokens = 1000
	for _, c := range [][2]string{{"chat", "sglang/chat-stream-ok"}, {"sglang", "sglang/generate-stream-ok"}} {
		api, recording := c[0], c[1]
		b.Run(recording, func(b *testing.B) {
			body := longStream(b, recording, tokens)
			b.ReportAllocs()
			for b.Loop() {
				if r, _ := judge(api, http.StatusOK, bytes.NewReader(body)); r.Pieces != tokens {
					b.Fatal(r.Verdict)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*tokens), "ns/token")
		})
	}
}

func TestReadingATokenAllocatesNothing(t *testing.T) {
	body := longStream(t, "sglang/chat-stream-ok", 1000)
	if n := testing.AllocsPerRun(5, func() { judge("chat", http.StatusOK, bytes.NewReader(body)) }); n > 50 {
		t.Errorf("%v allocations for 1,000 tokens", n)
	}
}
