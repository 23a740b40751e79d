package loadgen

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

const sharing = "arrivals: {type: constant, rate: 10, duration: 4s}, " +
	"prefix: {groups: 2, tokens: 800}, prompt_tokens: 200, output_tokens: 2"

func TestLengthsAreCorrectedFromTheServersCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, _ := serve(t, generator(nil, func(a asked) { a.stream(time.Millisecond, gap, 30+len(a.words)*3/2, -1) }))
		s := scenario(t, "arrivals: {type: burst, size: 3}, prompt_tokens: 4000, output_tokens: 2")
		run := collect(t, s, cfg)
		if got := run.Requests[0].PromptTokens; got < 3995 || got > 4005 {
			t.Errorf("%d tokens, want 4000", got)
		}
		wantWarnings(t, run.Warnings)

		cfg.SkipPreflight = true
		if run = collect(t, s, cfg); run.Requests[0].PromptTokens != 6030 {
			t.Errorf("the record has %d tokens, not the server's count", run.Requests[0].PromptTokens)
		}
		wantWarnings(t, run.Warnings, "prompt_length")
	})
}

func TestTextIsFreshUnlessKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, _ := serve(t, generator(nil, new(prefixCache).answer))
		s := scenario(t, sharing)
		for _, id := range []string{"", "", "kept"} {
			cfg.RunID = id
			run := collect(t, s, cfg)
			// The first request's null means 0, because the preflight saw a hit reported.
			hits := run.Summary(record.Targets{}).HitRate
			if hits < 0.74 || hits > 0.77 || run.Requests[0].CachedTokens != 0 {
				t.Errorf("hit rate %v, and %d cached at first", hits, run.Requests[0].CachedTokens)
			}
			wantWarnings(t, run.Warnings)
		}
		wantWarnings(t, collect(t, s, cfg).Warnings, "cache_above_intended")
	})
}

func TestWarningsAboutWhatTheServerDid(t *testing.T) {
	for code, answer := range map[string]func(asked){
		"cache_below_intended": func(a asked) { a.stream(time.Millisecond, gap, len(a.words), 0) },
		"cache_not_reported":   asked.ok,
		"no_usage":             func(a asked) { a.send(tokenEvent + doneEvent) },
		"output_length":        func(a asked) { a.tokens = 1; a.stream(time.Millisecond, gap, len(a.words), 750) },
	} {
		synctest.Test(t, func(t *testing.T) {
			wantWarnings(t, collect(t, scenario(t, sharing), bare(t, answer)).Warnings, code)
		})
	}
}

func TestEachTurnExtendsThePreviousPrompt(t *testing.T) {
	for _, api := range []API{Chat, SGLang} {
		synctest.Test(t, func(t *testing.T) {
			cfg, _ := serve(t, generator(nil, func() func(asked) {
				var cache prefixCache
				return func(a asked) { a.stream(time.Second, gap, len(a.words), cache.match(a.words)) }
			}()))
			cfg.API = api
			r := collect(t, scenario(t, burst(1)+", turns: 3, think: 5s"), cfg).Requests
			if len(r) != 3 || r[2].CachedTokens != r[1].PromptTokens || r[2].PromptTokens != 310 ||
				r[2].Sent < r[1].Sent+r[1].E2E {
				t.Errorf("%s: %+v", api, r)
			}
		})
	}
}

func TestPreflight(t *testing.T) {
	small := map[string]string{"/v1/models": `{"data":[{"id":"m","max_model_len":64}]}`}
	status := func(code int) func(asked) { return func(a asked) { a.w.WriteHeader(code) } }
	noSuchModel := func(a asked) { http.Error(a.w, "The model `m` does not exist.", http.StatusNotFound) }
	for _, c := range []struct {
		pages  map[string]string
		answer func(asked)
		want   string
	}{
		{nil, status(404), "--api"},
		{small, noSuchModel, "give --model"},
		{nil, status(401), "SPILLWAY_API_KEY"},
		{nil, status(308), "redirect"},
		{nil, status(400), "--body"},
		{small, asked.ok, "context of 64 tokens"},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg, _ := serve(t, generator(c.pages, c.answer))
			run, err := Collect(t.Context(), scenario(t, burst(5)), cfg)
			if run != nil || !errors.As(err, new(*InputError)) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%v, want a mention of %s", err, c.want)
			}
		})
	}
}

func TestPreflightToleratesABusyServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, _ := serve(t, generator(nil, func(a asked) { a.w.WriteHeader(http.StatusTooManyRequests) }))
		run := collect(t, scenario(t, burst(5)), cfg)
		if outcomes(run).Rejected != 5 {
			t.Error(outcomes(run))
		}
		wantWarnings(t, run.Warnings, "preflight_failed")
	})
}

func TestPreflightDropsAFieldThatTheServerRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, _ := serve(t, generator(nil, func(a asked) {
			if a.fields["ignore_eos"] != nil {
				const complaint = `{"error":{"message":"Unrecognized request argument: ignore_eos"}}`
				http.Error(a.w, complaint, http.StatusBadRequest)
				return
			}
			a.ok()
		}))
		run := collect(t, scenario(t, burst(5)), cfg)
		if outcomes(run).OK != 5 || !run.Requests[0].MayStop {
			t.Errorf("%+v, and the first is %+v", outcomes(run), run.Requests[0])
		}
		wantWarnings(t, run.Warnings, "field_dropped")
	})
}

func TestShardsAddUpAndSharePrefixes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, _ := serve(t, generator(nil, new(prefixCache).answer))
		s := scenario(t, sharing+", turns: 2, think: 1s")
		whole := collect(t, s, cfg).Summary(record.Targets{})

		cfg.StartAt, cfg.Shards = time.Now().Add(time.Minute), 3
		runs := make([]*record.Run, cfg.Shards)
		var wg sync.WaitGroup
		for i := range runs {
			shard := cfg
			shard.Shard = i
			wg.Go(func() { runs[i], _ = Collect(t.Context(), s, shard) })
			time.Sleep(time.Second)
		}
		wg.Wait()
		var all record.Run
		for _, run := range runs {
			if !run.Start.Equal(cfg.StartAt) || len(run.Requests) == 0 {
				t.Errorf("shard %d started at %v with %d requests", run.Shard, run.Start, len(run.Requests))
			}
			all.Requests = slices.Concat(all.Requests, run.Requests)
		}
		got := all.Summary(record.Targets{})
		if got.Requests != whole.Requests || got.HitRate != whole.HitRate || got.Lateness.Max != 0 {
			t.Errorf("%d requests hit %v, but in one process %d hit %v",
				got.Requests, got.HitRate, whole.Requests, whole.HitRate)
		}
		if _, err := Collect(t.Context(), s, cfg); err == nil {
			t.Error("a shard joined after the start")
		}
	})
}
