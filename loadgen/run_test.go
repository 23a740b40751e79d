package loadgen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spillway-llm/spillway/model/record"
)

func TestTimesAreExactOnEveryAPI(t *testing.T) {
	for _, c := range []struct {
		api  API
		path string
		ids  bool
	}{
		{Chat, "/v1/chat/completions", false},
		{Completions, "/v1/completions", false},
		{Completions, "/v1/completions", true},
		{SGLang, "/generate", false},
		{SGLang, "/generate", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg, _ := serve(t, generator(nil, func(a asked) {
				if a.URL.Path != c.path {
					t.Errorf("%s: a request went to %s", c.api, a.URL.Path)
				}
				a.ok()
			}))
			cfg.API, cfg.TokenIDs = c.api, c.ids
			run := collect(t, scenario(t, steady(10, 3)), cfg)
			if !run.Complete || len(run.Requests) != 30 {
				t.Fatalf("%v: complete %v with %d requests", c, run.Complete, len(run.Requests))
			}
			wantWarnings(t, run.Warnings)
			for i, r := range run.Requests {
				want := record.Request{
					Seq: i, Stream: "s", Conversation: i, Outcome: record.OK, Final: true, Status: 200, Code: 200,
					Scheduled: r.Scheduled, Dispatched: r.Scheduled, Sent: r.Scheduled,
					TTFT: 200 * time.Millisecond, E2E: 240 * time.Millisecond, MaxGap: 10 * time.Millisecond,
					Answer: 200 * time.Millisecond,
					Prompt: r.Prompt, PromptTokens: 100, MaxTokens: 5, OutputTokens: 5, CachedTokens: -1,
				}
				if diff := cmp.Diff(want, r); diff != "" {
					t.Fatalf("%v: %s", c, diff)
				}
			}
		})
	}
}

func TestNoPoolOrTimeOutHoldsABurstBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order atomic.Int64
		run := collect(t, scenario(t, burst(500)), bare(t, func(a asked) {
			a.stream(time.Duration(order.Add(1))*time.Minute, 0, 100, 0)
		}))
		s := run.Summary(record.Targets{})
		if s.Outcomes.OK != 500 || s.Lateness.Max != 0 || s.TTFT.Max != 500*60 {
			t.Errorf("%+v, lateness %v, TTFT %v", s.Outcomes, s.Lateness.Max, s.TTFT.Max)
		}
	})
}

func TestEveryAttemptIsRecordedAndNoneIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen atomic.Int64
		run := collect(t, scenario(t, steady(1, 40)), bare(t, func(a asked) {
			switch seen.Add(1) % 4 {
			case 0:
				a.w.WriteHeader(http.StatusServiceUnavailable)
			case 1:
				a.ok()
			case 2: // on a connection in use again, where net/http likes to retry
				panic(http.ErrAbortHandler)
			case 3:
				a.send(tokenEvent)
				panic(http.ErrAbortHandler)
			}
		}))
		if got := outcomes(run); seen.Load() != 40 || got != (record.Outcomes{OK: 10, Rejected: 10, Failed: 20}) {
			t.Errorf("the server saw %d, and the run has %+v", seen.Load(), got)
		}
		wantWarnings(t, run.Warnings, "failed_bad_stream", "outage")
	})
}

func TestOnlyAKnownUnannouncedCloseIsNoOutage(t *testing.T) {
	const events = tokenEvent + finishEvent + doneEvent
	stream := fmt.Sprintf("Content-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n%s", len(events), events)
	for name, c := range map[string]struct {
		reply    string
		want     record.Outcomes
		answered int64
	}{
		"a refusal":          {"429 Too Many Requests\r\nContent-Length: 0\r\n\r\n", record.Outcomes{Rejected: 10}, 10},
		"llama.cpp's stream": {"200 OK\r\nServer: llama.cpp\r\n" + stream, record.Outcomes{OK: 10}, 10},
		"another's stream":   {"200 OK\r\n" + stream, record.Outcomes{OK: 5, Failed: 5}, 5},
	} {
		synctest.Test(t, func(t *testing.T) {
			var answered atomic.Int64
			run := collect(t, scenario(t, steady(10, 1)), bare(t, func(a asked) {
				answered.Add(1)
				conn, _, _ := http.NewResponseController(a.w).Hijack()
				defer conn.Close()
				_, _ = conn.Write([]byte("HTTP/1.1 " + c.reply))
				time.Sleep(150 * time.Millisecond) // the next request is on its way by then
			}))
			if got := outcomes(run); got != c.want || answered.Load() != c.answered {
				t.Errorf("after %s: %+v, and the server answered %d", name, got, answered.Load())
			}
			time.Sleep(time.Second)
		})
	}
}

// hungUp is a connection whose server takes no more than the start of a request.
type hungUp struct{ net.Conn }

func (c hungUp) Write(p []byte) (int, error) {
	if !bytes.Contains(p, []byte(" HTTP/1.1\r\n")) {
		return 0, syscall.EPIPE
	}
	return c.Conn.Write(p)
}

func TestRefusalDuringTheUploadIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, _ := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			time.Sleep(time.Second)
			fmt.Fprint(conn, "HTTP/1.1 429 Too Many Requests\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
		}))
		dial := cfg.Dial
		cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			return hungUp{conn}, err
		}
		cfg.SkipPreflight = true
		s := scenario(t, "arrivals: {size: 3}, prompt_tokens: 15000, output_tokens: 1")
		if got := outcomes(collect(t, s, cfg)); got.Rejected != 3 {
			t.Error(got)
		}
	})
}

func TestClientTimesOutHangsUpAndRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var texts []string
		var mu sync.Mutex
		run := collect(t, scenario(t, burst(1), "client: {timeout: 5s, retries: 3}"), bare(t, func(a asked) {
			mu.Lock()
			texts = append(texts, strings.Join(a.words, " "))
			try := len(texts)
			mu.Unlock()
			switch try {
			case 1:
				a.send(roleEvent + ": ping\n\n")
				if a.wait(6 * time.Second) {
					t.Error("the client did not hang up")
				}
			case 2:
				a.w.Header().Set("Retry-After", "20")
				a.w.WriteHeader(http.StatusTooManyRequests)
			default:
				a.stream(4*time.Second, 4*time.Second, 100, 0) // the time-out is for the first token only
			}
		}))
		r := run.Requests
		if len(r) != 3 {
			t.Fatalf("%+v", r)
		}
		timedOut := r[0].Reason == record.ReasonTimeout && r[0].E2E == 5*time.Second && !r[0].Final
		waited := r[1].Outcome == record.Rejected && r[2].Sent >= r[1].Sent+20*time.Second
		served := r[2].Outcome == record.OK && r[2].Final && r[2].Try == 2
		if !timedOut || !waited || !served {
			t.Errorf("%+v", r)
		}
		if len(slices.Compact(texts)) != 1 {
			t.Error("a retry changed its text")
		}
	})
}

func TestInterruptKeepsEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10500*time.Millisecond, cancel)
		cfg := bare(t, func(a asked) { a.stream(3*time.Second, gap, 100, 0) })
		run, err := Collect(ctx, scenario(t, steady(1, 100)), cfg)
		got := outcomes(run)
		if !errors.Is(err, context.Canceled) || run.Complete || got.Abandoned != 3 || got.OK < 7 || got.Failed > 0 {
			t.Errorf("%v, complete %v, %+v", err, run.Complete, got)
		}
		if last := run.Requests[len(run.Requests)-1]; last.Reason != record.ReasonInterrupted || !last.Final {
			t.Errorf("%+v", last)
		}
		wantWarnings(t, run.Warnings, record.WarnIncomplete)
	})
}

func TestServerThatDies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, kill := serve(t, generator(nil, asked.ok))
		time.AfterFunc(10*time.Second, kill)
		run, err := Collect(t.Context(), scenario(t, steady(2, 3600)), cfg)
		got := outcomes(run)
		if !errors.Is(err, ErrDown) || run.Complete || got.OK < 15 || got.Rejected > 0 || len(run.Requests) > 55 {
			t.Errorf("%v, %+v", err, got)
		}
	})
}

func TestServerThatHangs(t *testing.T) {
	for name, hang := range map[string]func(asked){
		"silent":       func(a asked) { a.wait(24 * time.Hour) },
		"after tokens": func(a asked) { a.send(tokenEvent); a.wait(24 * time.Hour) },
		"keep-alives": func(a asked) {
			for a.wait(time.Second) {
				a.send(": ping\n\n" + roleEvent)
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			run, err := Collect(t.Context(), scenario(t, burst(3)), bare(t, hang))
			r := run.Requests[0]
			waited := r.E2E.Truncate(time.Second)
			if !errors.Is(err, ErrStalled) || outcomes(run).Failed != 3 || waited != DefaultStallTimeout {
				t.Errorf("%s: %v, %+v", name, err, r)
			}
		})
	}
}

func TestServerThatStreamsForever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := collect(t, scenario(t, burst(2)), bare(t, func(a asked) {
			for a.wait(time.Second) {
				a.send(tokenEvent)
			}
		}))
		wantWarnings(t, run.Warnings, "failed_runaway")
	})
}

func TestServerThatStaysOpenAfterDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		run := collect(t, scenario(t, burst(1)), bare(t, func(a asked) { a.ok(); a.wait(time.Hour) }))
		r := run.Requests[0]
		if r.Outcome != record.OK || r.E2E != 240*time.Millisecond || time.Since(began) > time.Second {
			t.Errorf("%+v after %v", r, time.Since(began))
		}
	})
}

func TestStopLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := bare(t, func(a asked) { a.stream(time.Minute, 0, 100, 0) })
		cfg.StopTTFT = 4500 * time.Millisecond
		s := scenario(t, steady(1, 100))
		if run := collect(t, s, cfg); run.Complete || outcomes(run) != (record.Outcomes{Abandoned: 5}) {
			t.Errorf("%q, %+v", run.Stopped, outcomes(run))
		}
		cfg = bare(t, func(a asked) { a.w.WriteHeader(http.StatusInternalServerError) })
		cfg.StopFailures = 7
		if run := collect(t, s, cfg); run.Complete || outcomes(run) != (record.Outcomes{Failed: 7}) {
			t.Errorf("%q, %+v", run.Stopped, outcomes(run))
		}
	})
}

type fullDisk struct{ memory }

func (d *fullDisk) Write(r *record.Request) error {
	if len(d.requests) == 3 {
		return syscall.ENOSPC
	}
	return d.memory.Write(r)
}

func TestFullDiskStopsTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen atomic.Int64
		cfg := bare(t, func(a asked) { seen.Add(1); a.ok() })
		meta, err := Run(t.Context(), scenario(t, steady(1, 100)), cfg, &fullDisk{})
		if !errors.Is(err, syscall.ENOSPC) || meta.Complete || seen.Load() != 4 {
			t.Errorf("%v, complete %v after %d requests", err, meta.Complete, seen.Load())
		}
	})
}

func TestClientFaultsAreNotBlamedOnTheServer(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EMFILE, syscall.EADDRNOTAVAIL} {
		synctest.Test(t, func(t *testing.T) {
			cfg := bare(t, asked.ok)
			var dials atomic.Int64
			dial := cfg.Dial
			cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				if dials.Add(1) > 5 {
					return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", errno)}
				}
				return dial(ctx, network, address)
			}
			run := collect(t, scenario(t, burst(20)), cfg)
			if got := run.Summary(record.Targets{}).Reasons; len(got) != 1 || got[record.ReasonClient] != 15 {
				t.Error(got)
			}
			wantWarnings(t, run.Warnings, "client_resources")
		})
	}
}

func TestLatenessIsReportedAndKeptOutOfTTFT(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := bare(t, asked.ok)
		dial := cfg.Dial
		cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			time.Sleep(300 * time.Millisecond)
			return dial(ctx, network, address)
		}
		cfg.StartAt = time.Now()
		run := collect(t, scenario(t, burst(10)), cfg)
		if s := run.Summary(record.Targets{}); s.TTFT.Max != 0.2 || s.Lateness.Max < 0.6 {
			t.Errorf("TTFT %v, lateness %v", s.TTFT.Max, s.Lateness.Max)
		}
		wantWarnings(t, run.Warnings, "client_behind", "slow_send")
	})
}

func TestRecordsHoldNoText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := scenario(t, "arrivals: {type: burst, size: 1}, prompt_tokens: 9000, output_tokens: 1")
		run := collect(t, s, bare(t, func(a asked) {
			http.Error(a.w, "bad input:\x1b[2J\n"+strings.Join(a.words, " "), http.StatusBadRequest)
		}))
		e := run.Requests[0].Error
		if len(e) > 300 || strings.ContainsAny(e, "\x1b\n") || !strings.HasPrefix(e, "bad input") {
			t.Errorf("%q", e)
		}
	})
}

func TestEarlySGLangShedsByCutting(t *testing.T) {
	for version, want := range map[string]record.Outcome{"0.5.1": record.Rejected, "1.0.1": record.Failed} {
		synctest.Test(t, func(t *testing.T) {
			pages := map[string]string{"/server_info": `{"max_queued_requests":4,"version":"` + version + `"}`}
			cfg, _ := serve(t, generator(pages, func(a asked) {
				a.send(roleEvent)
				panic(http.ErrAbortHandler)
			}))
			if got := collect(t, scenario(t, burst(1)), cfg).Requests[0].Outcome; got != want {
				t.Errorf("%s: %v, want %v", version, got, want)
			}
		})
	}
}

func TestEachReasonToFailHasItsWarning(t *testing.T) {
	for reason, answer := range map[string]func(asked){
		"bad_request":  func(a asked) { a.w.WriteHeader(http.StatusBadRequest) },
		"server_error": func(a asked) { a.w.WriteHeader(http.StatusInternalServerError) },
		"kv_transfer":  func(a asked) { http.Error(a.w, "KVTransferError", http.StatusInternalServerError) },
		"stalled":      func(a asked) { a.wait(24 * time.Hour) },
	} {
		synctest.Test(t, func(t *testing.T) {
			run, _ := Collect(t.Context(), scenario(t, burst(1)), bare(t, answer))
			if run.Requests[0].Reason != reason || !run.Warned("failed_"+reason) {
				t.Errorf("%s: %+v, %v", reason, run.Requests[0], run.Warnings)
			}
		})
	}
}
