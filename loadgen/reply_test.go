package loadgen

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// judge reads a response as an exchange would, and sums it up as "outcome code reason".
func judge(resp *http.Response) (reply, string) {
	r := newReply()
	if err := r.read(resp, 1000, func(bool) {}); err != nil {
		r.verdict = new(client).judgeBreak(&r, err, nil)
	}
	return r, strings.TrimSpace(fmt.Sprint(r.outcome, " ", r.code, " ", r.reason))
}

func response(status int, body io.Reader) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(body)}
}

func data(json string) string { return "data: " + json + "\n\n" }

func TestRecordedReplies(t *testing.T) {
	want := map[string]string{
		"ok": "ok 200", "cached": "ok 200", "host-hit": "ok 200", "no-cache-report": "ok 200", "no-usage": "ok 200",
		"too-long": "failed 400 bad_request", "aborted": "failed 200 server_error",
		"waiting-timeout": "rejected 503 queue_timeout", "running-timeout": "rejected 503 shed",
		"sglang/queue-full": "rejected 503 queue_full", "llmd/queue-full": "rejected 429 queue_full",
		"vllm/queue-full": "rejected 503 in_flight", "queue-full-in-band": "rejected 503 in_flight",
		"token-backlog": "rejected 503 token_backlog", "nginx-limit": "rejected 429 shed",
	}
	used := map[string]bool{}
	files, _ := filepath.Glob("testdata/*/*-*-*.http")
	for _, file := range files {
		server, name := filepath.Base(filepath.Dir(file)), strings.TrimSuffix(filepath.Base(file), ".http")
		parts := strings.SplitN(name, "-", 3)
		kind := parts[2]
		if _, ok := want[kind]; !ok {
			kind = server + "/" + kind
		}
		if want[kind] == "" || parts[1] == "plain" && want[kind] == "ok 200" { // every request asks for a stream
			continue
		}
		used[kind] = true
		r, got := judge(recorded(t, server+"/"+name)) //nolint:bodyclose // In memory.
		if got != want[kind] {
			t.Errorf("%s: %s (%s), want %s", file, got, r.message, want[kind])
		}
		if (kind == "cached" || kind == "host-hit") && (r.cached < r.prompt/2 || r.cached >= r.prompt || r.output != r.pieces) {
			t.Errorf("%s: %d cached of %d, and %d tokens in %d events", file, r.cached, r.prompt, r.output, r.pieces)
		}
	}
	if len(used) != len(want) {
		t.Errorf("recordings were found only for %v", used)
	}
}

var streams = []struct {
	name, body, want string
	pieces           int
}{
	{"a role is no token", roleEvent + tokenEvent + finishEvent + doneEvent, "ok 200", 1},
	{"reasoning", data(`{"choices":[{"delta":{"reasoning":"a"}}]}`) + doneEvent, "ok 200", 1},
	{"reasoning_content", data(`{"choices":[{"delta":{"content":null,"reasoning_content":"a"}}]}`) + doneEvent, "ok 200", 1},
	{"tool call", data(`{"choices":[{"delta":{"tool_calls":[]}}]}`) + data(`{"choices":[{"delta":{"tool_calls":[{"index":0}]}}]}`) + doneEvent, "ok 200", 1},
	{"one event and no DONE", data(`{"choices":[{"text":"a","finish_reason":"length"}]}`), "ok 200", 1},
	{"comments and other fields", ": ping\n\n:\nid: 1\nretry: 5\nevent: message\n" + tokenEvent + "data:\n\n" + doneEvent, "ok 200", 1},
	{"no space, several lines", "data:{\"choices\":\ndata:[{\"text\":\"é世\"}]}\n\ndata:[DONE]", "ok 200", 1},
	{"CRLF", strings.ReplaceAll("data: {\"choices\":\ndata: [{\"text\":\"a\"}]}\n\n"+doneEvent, "\n", "\r\n"), "ok 200", 1},
	{"CR", strings.ReplaceAll(tokenEvent+tokenEvent+doneEvent, "\n", "\r"), "ok 200", 2},
	{"byte order mark", "\ufeff" + tokenEvent + doneEvent, "ok 200", 1},
	{"long line", data(`{"choices":[{"text":"`+strings.Repeat("a", 200<<10)+`"}]}`) + doneEvent, "ok 200", 1},
	{"output that looks like an error", data(`{"error":null,"choices":[{"text":"{\"error\":\"queue is full\"}"}]}`) + doneEvent, "ok 200", 1},
	{"ids without text", data(`{"text":"","meta_info":{"completion_tokens":1,"finish_reason":{"type":"length"}}}`) + doneEvent, "ok 200", 1},

	{"empty", "", "failed 200 bad_stream", 0},
	{"no output", roleEvent + finishEvent + data(`{"usage":{"completion_tokens":9}}`) + doneEvent, "failed 200 bad_stream", 0},
	{"cut between events", tokenEvent, "failed 200 bad_stream", 1},
	{"cut in an event", tokenEvent + `data: {"choices":[{"finish_reason":"length"`, "failed 200 bad_stream", 1},
	{"error after the finish", tokenEvent + finishEvent + data(`{"error":{"message":"x","code":500}}`) + doneEvent, "failed 500 server_error", 1},
	{"error event", tokenEvent + "event: error\ndata: boom\n\n" + doneEvent, "failed 200 server_error", 1},
	{"error field", "error: {\"code\":400,\"message\":\"too long\"}\n\n", "failed 400 bad_request", 0},
	{"not a stream", `{"choices":[{"message":{"content":"a"}}]}`, "failed 200 bad_stream", 0},
	{"a page", "<html>\n<body>hello</body>\n</html>\n", "failed 200 bad_stream", 0},
	{"lost KV", data(`{"error":{"message":"Decode transfer failed with exception KVTransferError(1)","code":500}}`), "failed 500 kv_transfer", 0},
	{"aborted by hand", data(`{"text":"","meta_info":{"finish_reason":{"type":"abort","message":"Abort in waiting queue"}}}`), "failed 200 server_error", 0},
	{"endless", strings.Repeat(tokenEvent, 3000), "failed 200 runaway", 2065},

	{"error body in a 200", "{\n \"error\": {\"message\": \"busy\", \"code\": 429}\n}", "rejected 429 shed", 0},
	{"old SGLang abort", roleEvent + data(`{"choices":[{"delta":{},"finish_reason":"abort"}]}`) + doneEvent, "rejected 503 shed", 0},
	{"retracted, then shed", tokenEvent + data(`{"error":{"message":"The request queue is full.","code":503}}`), "rejected 503 queue_full", 1},
	{"router's broken JSON", `data: {'error': {"message":"x","status":503}}`, "rejected 503 shed", 0},
	{"TGI chat", data(`{"error":{"message":"Model is overloaded","http_status_code":422}}`), "rejected 429 in_flight", 0},
	{"TGI native", data(`{"error":"Model is overloaded","error_type":"overloaded"}`), "rejected 429 in_flight", 0},
}

func TestStreams(t *testing.T) {
	for _, c := range streams {
		// A byte at a time splits every character and line end.
		for _, body := range []io.Reader{strings.NewReader(c.body), iotest.OneByteReader(strings.NewReader(c.body))} {
			if r, got := judge(response(200, body)); got != c.want || r.pieces != c.pieces { //nolint:bodyclose // In memory.
				t.Errorf("%s: %s (%s) after %d tokens, want %s after %d", c.name, got, r.message, r.pieces, c.want, c.pieces)
			}
		}
	}
}

func TestBrokenConnectionAfterTheFinishIsNotOK(t *testing.T) {
	body := io.MultiReader(strings.NewReader(tokenEvent+finishEvent), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, got := judge(response(200, body)); got != "failed 200 bad_stream" { //nolint:bodyclose // In memory.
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
	if r, _ := judge(response(200, endless('a'))); r.message != errEventTooLarge.Error() { //nolint:bodyclose // In memory.
		t.Error(r.verdict)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		status              int
		dropped, body, want string
	}{
		{429, "", "", "rejected 429 shed"},
		{408, "", "", "rejected 408 queue_timeout"},
		{529, "", `{"message":"Service temporarily overloaded"}`, "rejected 529 shed"},
		{503, "", "<html><head><title>503 Service Temporarily Unavailable</title>", "rejected 503 shed"},
		{503, "", `{"message":"The request is aborted by a higher priority request."}`, "rejected 503 queue_full"},
		{429, "", `{"error":{"code":"admission_queue_full"}}`, "rejected 429 in_flight"},
		{503, "", `{"error":{"code":"admission_queue_timeout"}}`, "rejected 503 queue_timeout"},
		{503, "", `{"error":{"code":"scheduler_preempted"}}`, "rejected 503 shed"},
		{503, "", `data: {'error': {"message":"The request queue is full.","status":503}}`, "rejected 503 queue_full"},
		{500, "", `{"error":{"code":"prefill_error","message":"Prefill server error (429 Too Many Requests): x"}}`, "rejected 429 shed"},
		{429, "rejected-saturated", "", "rejected 429 queue_full"},
		{503, "rejected-ttl-expired", "", "rejected 503 queue_timeout"},
		{503, "rejected-no-endpoints", "", "failed 503 outage"},
		{503, "rejected-shutting-down", "", "failed 503 outage"},
		{503, "", `{"error":{"code":"no_available_workers"}}`, "failed 503 outage"},
		{503, "", `{"error":{"code":"server_selection_failed"}}`, "failed 503 outage"},
		{503, "", `{"error":{"message":"Loading model"}}`, "failed 503 outage"},
		{503, "", `{"message":"Using priority is disabled for this server."}`, "failed 503 bad_request"},
		{502, "", "", "failed 502 outage"},
		{500, "", "oops", "failed 500 server_error"},
		{401, "", "", "failed 401 bad_request"},
	} {
		resp := response(c.status, strings.NewReader(c.body)) //nolint:bodyclose // In memory.
		resp.Header.Set("x-llm-d-request-dropped-reason", c.dropped)
		if _, got := judge(resp); got != c.want {
			t.Errorf("%d %s%s: %s, want %s", c.status, c.dropped, c.body, got, c.want)
		}
	}
}

func TestEarlySGLangShedsByCutting(t *testing.T) {
	for version, want := range map[string]record.Outcome{"0.5.1": record.Rejected, "1.0.1": record.Failed} {
		c := &client{facts: facts{server: record.Server{Engine: engineSGLang, Version: version, Mode: modeColocated, MaxQueuedRequests: 4}}}
		if got := c.judgeBreak(&reply{status: 200}, io.ErrUnexpectedEOF, nil).outcome; got != want {
			t.Errorf("%s: %v, want %v", version, got, want)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"2": 2 * time.Second, "0.5": time.Second / 2, "Tue, 01 Jan 2030 00:01:00 GMT": time.Minute,
		"Mon, 01 Jan 2029 00:00:00 GMT": 0, "-1": 0, "NaN": 0, "soon": 0, "1e30": 24 * time.Hour,
	} {
		if got := retryAfter(http.Header{"Retry-After": {value}}, now); got != want {
			t.Errorf("%q: %v, want %v", value, got, want)
		}
	}
}

func FuzzReply(f *testing.F) {
	for _, c := range streams {
		if len(c.body) < 1000 {
			f.Add(200, c.body)
		}
	}
	f.Add(503, `{"object":"error","message":"The request queue is full.","code":503}`)
	f.Fuzz(func(t *testing.T, status int, body string) {
		whole, got := judge(response(status, strings.NewReader(body)))                         //nolint:bodyclose // In memory.
		split, again := judge(response(status, iotest.OneByteReader(strings.NewReader(body)))) //nolint:bodyclose // In memory.
		if got != again || whole.pieces != split.pieces {
			t.Errorf("%s whole, but %s a byte at a time", got, again)
		}
		if whole.outcome == record.OK && (whole.pieces == 0 || status != http.StatusOK) {
			t.Error("ok without output")
		}
	})
}

// FuzzFrame checks that the shortcut never says what parsing would not.
func FuzzFrame(f *testing.F) {
	const event = `{"id":"a","choices":[{"delta":{"content":"a"},"finish_reason":null}]}`
	for _, text := range []string{"b", "", `"},"finish_reason":"abort","x":{"y":"`, `\`} {
		f.Add(event, text)
	}
	f.Add(`{ "choices" : [ {"text" : "\n"} , {"text":""} ] }`, "é")
	f.Fuzz(func(t *testing.T, first, text string) {
		first = strings.TrimSpace(first)
		c, _ := parseChunk(first)
		var usual frame
		usual.learn([]byte(first), c)
		next := string(usual.bytes[:usual.cut]) + text + string(usual.bytes[usual.cut:])
		if got, ok := parseChunk(next); usual.holdsToken([]byte(next)) && (!ok || !got.generated || got.finish != "" || got.fault != "") {
			t.Errorf("%s was taken for a token", next)
		}
		if first == event && text == "b" && !usual.holdsToken([]byte(next)) {
			t.Error("the frame was not learnt")
		}
	})
}
