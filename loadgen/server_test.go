package loadgen

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// pipes is a network in memory, over which real HTTP runs in virtual time.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.conns:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case p.conns <- server:
		return client, nil
	case <-p.closed:
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	}
}

// serve starts a server, and returns a Config for it and what kills it.
func serve(t *testing.T, h http.Handler) (cfg Config, kill func()) {
	t.Helper()
	p := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	s := &http.Server{Handler: h}
	go s.Serve(p) //nolint:errcheck // It ends when killed.
	kill = func() { _ = s.Close() }
	t.Cleanup(kill)
	return Config{URL: "server.test", Dial: p.dial}, kill
}

// asked is a generation request as a test server sees it.
type asked struct {
	*http.Request
	w      http.ResponseWriter
	fields map[string]any // only of a short request
	words  []string
	tokens int
}

// generator serves pages by path, and hands generation requests to answer.
func generator(pages map[string]string, answer func(asked)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			page, ok := pages[r.URL.Path]
			if !ok {
				w.WriteHeader(http.StatusNotFound)
			}
			fmt.Fprint(w, page)
			return
		}
		body, _ := io.ReadAll(r.Body)
		var typed struct {
			Messages     []struct{ Content string }
			Prompt, Text any
			IDs          any `json:"input_ids"`
			MaxTokens    int `json:"max_tokens"`
			NewerLimit   int `json:"max_completion_tokens"`
			Sampling     struct {
				MaxTokens int `json:"max_new_tokens"`
			} `json:"sampling_params"`
		}
		a := asked{Request: r, w: w}
		if json.Unmarshal(body, &typed) != nil || len(body) < 10<<10 && json.Unmarshal(body, &a.fields) != nil {
			http.Error(w, "not JSON", http.StatusBadRequest)
			return
		}
		for _, m := range typed.Messages {
			a.words = append(a.words, strings.Fields(m.Content)...)
		}
		for _, prompt := range []any{typed.Prompt, typed.Text, typed.IDs} {
			if prompt != nil {
				a.words = strings.Fields(strings.Trim(fmt.Sprint(prompt), "[]"))
			}
		}
		a.tokens = typed.MaxTokens + typed.NewerLimit + typed.Sampling.MaxTokens
		answer(a)
	})
}

const (
	roleEvent   = "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":\"\"}}]}\n\n"
	tokenEvent  = "data: {\"choices\":[{\"delta\":{\"content\":\" a\"},\"finish_reason\":null}]}\n\n"
	finishEvent = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"length\"}]}\n\n"
	doneEvent   = "data: [DONE]\n\n"
)

func (a asked) send(text string) {
	fmt.Fprint(a.w, text)
	_ = http.NewResponseController(a.w).Flush() // the client may have gone
}

// wait reports whether the client was still there after d.
func (a asked) wait(d time.Duration) bool {
	select {
	case <-a.Context().Done():
	case <-time.After(d):
	}
	return a.Context().Err() == nil
}

// stream answers well, in the API that was asked and with the given counts. A cached count below 0 is null.
func (a asked) stream(ttft, gap time.Duration, prompt, cached int) {
	counts := func(output int) string {
		return fmt.Sprintf(`"prompt_tokens":%d,"completion_tokens":%d`, prompt, output)
	}
	hits := `"cached_tokens":null`
	if cached >= 0 {
		hits = fmt.Sprintf(`"cached_tokens":%d`, cached)
	}
	opening, token := roleEvent, func(int) string { return tokenEvent }
	ending := finishEvent + data(`{"choices":[],"usage":{`+counts(a.tokens)+`,"prompt_tokens_details":{`+hits+`}}}`)
	if a.URL.Path == "/generate" {
		opening, ending = "", ""
		token = func(n int) string { return data(`{"text":" a","meta_info":{` + counts(n) + "," + hits + "}}") }
	}

	a.send(opening)
	for i, delay := 0, ttft; i < a.tokens; i, delay = i+1, gap {
		if !a.wait(delay) {
			return
		}
		a.send(token(i + 1))
	}
	a.send(ending + doneEvent)
}

// gap between tokens shows that they were streamed.
const gap = time.Millisecond

func data(json string) string { return "data: " + json + "\n\n" }

func (a asked) ok() { a.stream(200*time.Millisecond, 10*time.Millisecond, len(a.words), -1) }

// prefixCache remembers every prompt.
type prefixCache struct {
	mu      sync.Mutex
	prompts [][]string
}

func (c *prefixCache) match(words []string) (longest int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, old := range c.prompts {
		n := 0
		for n < min(len(old), len(words)) && old[n] == words[n] {
			n++
		}
		longest = max(longest, n)
	}
	c.prompts = append(c.prompts, words)
	return longest
}

// answer leaves a count of zero out, as older SGLang does.
func (c *prefixCache) answer(a asked) {
	cached := c.match(a.words) / 16 * 16
	if cached == 0 {
		cached = -1
	}
	a.stream(time.Millisecond, gap, len(a.words), cached)
}

// scenario makes a scenario of one stream, with further top-level lines.
func scenario(t testing.TB, stream string, lines ...string) *scenarios.Scenario {
	t.Helper()
	text := "version: 1\nstreams: [{name: s, " + stream + "}]\n" + strings.Join(lines, "\n")
	s, err := scenarios.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func burst(n int) string {
	return fmt.Sprintf("arrivals: {type: burst, size: %d}, prompt_tokens: 100, output_tokens: 5", n)
}

func steady(perSecond, seconds int) string {
	const stream = "arrivals: {type: constant, rate: %d, duration: %ds}, prompt_tokens: 100, output_tokens: 5"
	return fmt.Sprintf(stream, perSecond, seconds)
}

func collect(t *testing.T, s *scenarios.Scenario, cfg Config) *record.Run {
	t.Helper()
	run, err := Collect(t.Context(), s, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

// bare serves answer with no pages and no preflight.
func bare(t *testing.T, answer func(asked)) Config {
	t.Helper()
	cfg, _ := serve(t, generator(nil, answer))
	cfg.SkipPreflight = true
	return cfg
}

func wantWarnings(t *testing.T, got []record.Warning, codes ...string) {
	t.Helper()
	if !slices.EqualFunc(got, codes, func(w record.Warning, code string) bool { return w.Code == code }) {
		t.Errorf("warnings = %v, want %v", got, codes)
	}
}

func outcomes(run *record.Run) record.Outcomes { return run.Summary(record.Targets{}).Outcomes }
