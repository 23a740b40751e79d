package loadgen

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// longStream repeats one token's event from a recording.
func longStream(t testing.TB, recording string, tokens int) []byte {
	t.Helper()
	event := strings.SplitAfter(recordedPage(t, recording), "\n\n")[1]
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
	for _, recording := range []string{"sglang/chat-stream-ok", "sglang/generate-stream-ok"} {
		b.Run(recording, func(b *testing.B) {
			body := longStream(b, recording, tokens)
			b.ReportAllocs()
			for b.Loop() {
				if r, _ := judge(response(http.StatusOK, bytes.NewReader(body))); r.pieces != tokens { //nolint:bodyclose // In memory.
					b.Fatal(r.verdict)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*tokens), "ns/token")
		})
	}
}

func TestReadingATokenAllocatesNothing(t *testing.T) {
	body := longStream(t, "sglang/chat-stream-ok", 1000)
	if n := testing.AllocsPerRun(5, func() { judge(response(http.StatusOK, bytes.NewReader(body))) }); n > 50 { //nolint:bodyclose // In memory.
		t.Errorf("%v allocations for 1,000 tokens", n)
	}
}

type discard struct{}

func (discard) Begin(record.Meta) error     { return nil }
func (discard) Write(*record.Request) error { return nil }
func (discard) Sample(record.Sample) error  { return nil }

// BenchmarkRequest covers a whole attempt over loopback, and so includes a minimal server's work.
func BenchmarkRequest(b *testing.B) {
	body := longStream(b, "sglang/chat-stream-ok", 4)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = w.Write(body)
	}))
	defer server.Close()
	for _, prompt := range []int{100, 15000} {
		b.Run(fmt.Sprint("prompt=", prompt), func(b *testing.B) {
			s := scenario(b, fmt.Sprintf("arrivals: {type: closed, concurrency: 8, count: %d}, prompt_tokens: %d, output_tokens: 4", b.N, prompt))
			b.ReportAllocs()
			if _, err := Run(b.Context(), s, Config{URL: server.URL, SkipPreflight: true}, discard{}); err != nil {
				b.Fatal(err)
			}
		})
	}
}

// heldPerStream returns the bytes, of client and test server together, that each waiting request holds.
func heldPerStream(t *testing.T, prompt int, connecting time.Duration) (held int) {
	t.Helper()
	const streams = 400
	inUse := func() int {
		runtime.GC()
		runtime.GC() // the second empties the pools
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	synctest.Test(t, func(t *testing.T) {
		cfg, _ := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if n, _ := io.Copy(io.Discard, r.Body); n > 0 {
				asked{Request: r, w: w, tokens: 1}.stream(time.Minute, 0, prompt, 0)
			}
		}))
		cfg.SkipPreflight = true
		dial := cfg.Dial
		cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			time.Sleep(connecting)
			return dial(ctx, network, address)
		}
		s := scenario(t, fmt.Sprintf("arrivals: {type: burst, size: %d}, prompt_tokens: %d, output_tokens: 1", streams, prompt))
		before := inUse()
		during := make(chan int, 1)
		// The probe's connection comes first, and then those of the burst.
		time.AfterFunc(connecting+time.Second, func() { during <- inUse() })
		if got := outcomes(collect(t, s, cfg)); got.OK != streams {
			t.Error(got)
		}
		held = (<-during - before) / streams
	})
	return held
}

func TestOpenStreamsHoldNoPromptText(t *testing.T) {
	if short, long := heldPerStream(t, 10, 0), heldPerStream(t, 30000, 0); long > short+10<<10 || long > 64<<10 {
		t.Errorf("a stream holds %d bytes after a short prompt and %d after a long one", short, long)
	}
}

func TestRequestsWaitingToConnectHoldLittleText(t *testing.T) {
	// Each prompt is over 200 KB.
	if held := heldPerStream(t, 30000, 5*time.Second); held > 100<<10 {
		t.Errorf("each holds %d bytes", held)
	}
}
