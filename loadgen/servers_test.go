package loadgen

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-llm/spillway/internal/recorded"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

func TestStrictServers(t *testing.T) {
	for _, c := range []struct {
		status  int
		refused []string
		echoes  bool
		dropped string
	}{
		{422, []string{"ignore_eos", "stream_options", "priority"}, false, "ignore_eos stream_options priority"},
		{422, []string{"priority"}, true, "priority"},
		{400, []string{"max_tokens"}, false, ""},
		{400, []string{"max_tokens", "ignore_eos"}, true, "ignore_eos"},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg, _ := serve(t, generator(nil, func(a asked) {
				if !slices.ContainsFunc(c.refused, func(field string) bool { return a.fields[field] != nil }) {
					a.ok()
					return
				}
				a.w.WriteHeader(c.status)
				if fmt.Fprint(a.w, "extra inputs are not permitted"); c.echoes {
					fmt.Fprint(a.w, a.fields)
				}
			}))
			run := collect(t, scenario(t, burst(3)+", priority: 2"), cfg)
			var dropped []string
			for _, w := range run.Warnings {
				if _, rest, _ := strings.Cut(w.Message, "the field "); w.Code == "field_dropped" {
					field := strings.Fields(rest)[0]
					dropped = append(dropped, field)
					if !strings.HasSuffix(rest, ": "+costOfDropping[field]) || costOfDropping[field] == "" {
						t.Errorf("no cost is named: %s", w.Message)
					}
				}
			}
			if outcomes(run).OK != 3 || strings.Join(dropped, " ") != c.dropped || run.Requests[0].OutputTokens != 5 {
				t.Errorf("refusing %v: %+v without %v", c.refused, outcomes(run), dropped)
			}
		})
	}
}

func TestAPIsUnderOtherRoots(t *testing.T) {
	for _, c := range []struct {
		url, base string
		lists     bool
	}{
		{"/v1beta/openai", "/v1beta/openai", true},
		{"/v1beta/openai/", "/v1beta/openai", false},
		{"/api/v3/chat/completions", "/api/v3", false},
		{"/team", "/team/v1", true},
		{"/team", "/team/v1", false},
	} {
		synctest.Test(t, func(t *testing.T) {
			pages := map[string]string{}
			if c.lists {
				pages[c.base+"/models"] = `{"data":[{"id":"m"}]}`
			}
			cfg, _ := serve(t, generator(pages, func(a asked) {
				if a.URL.Path != c.base+"/chat/completions" {
					http.NotFound(a.w, a.Request)
					return
				}
				a.ok()
			}))
			cfg.URL += c.url
			run := collect(t, scenario(t, burst(2)), cfg)
			if outcomes(run).OK != 2 || c.lists != (run.Server.Model == "m") {
				t.Errorf("%v: %+v on %q", c, outcomes(run), run.Server.Model)
			}
		})
	}
}

func wantNoSecret(t *testing.T, run *record.Run) {
	t.Helper()
	if stored, _ := json.Marshal(run); strings.Contains(string(stored), "hush") {
		t.Errorf("a secret was kept: %s", stored)
	}
}

func TestCredentialsInAPathAreNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pages := map[string]string{"/hush-1/metrics": "vllm:num_requests_waiting 1\n", "/hush-2/metrics": "a 1\n"}
		cfg, _ := serve(t, generator(pages, func(a asked) {
			a.wait(time.Second)
			http.Error(a.w, "cannot POST "+a.URL.Path, http.StatusInternalServerError)
		}))
		cfg.URL += "/hush-1/v1#hush"
		cfg.MetricsURLs = []string{"server.test/hush-1/metrics", "server.test/hush-2/metrics", "server.test/hush-3"}
		run := collect(t, scenario(t, burst(1)), cfg)
		wantNoSecret(t, run)
		if len(run.Samples) == 0 || !run.Warned("scrape_failed") || !run.Warned("preflight_failed") {
			t.Errorf("%d samples, and %v", len(run.Samples), run.Warnings)
		}
	})
}

func TestEachStreamSendsItsOwn(t *testing.T) {
	t.Setenv("TENANT_KEY", "hush-key")
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		seen := map[string]int{}
		cfg, _ := serve(t, generator(map[string]string{"/v1/models": `{"data":[{"id":"base"}]}`}, func(a asked) {
			if a.tokens != 5 {
				a.ok() // a trial
				return
			}
			mu.Lock()
			seen[fmt.Sprint(a.fields["model"], " ", a.fields["top_k"], " ", a.fields["user"], " ", a.Header["X-Key"])]++
			mu.Unlock()
			if a.fields["model"] == "base" {
				a.ok()
			} else if a.wait(150 * ms) {
				http.Error(a.w, fmt.Sprint(a.fields["user"], a.Header["X-Key"]), http.StatusTooManyRequests)
			}
		}))
		cfg.Body = map[string]json.RawMessage{"top_k": []byte("1")}
		own := ", model: lora, body: {top_k: 2, user: hush-user}, " +
			"headers: {x-key: 'Key ${TENANT_KEY}'}, client: {retries: 2}"
		s := scenario(t, burst(1)+own+"}, {name: hasty, client: {timeout: 100ms}, "+burst(1)+"}, {"+burst(1),
			"client: {timeout: 1s}")
		run := collect(t, s, cfg)
		want := "map[base 1 <nil> []:2 lora 2 hush-user [Key hush-key]:3]"
		if fmt.Sprint(seen) != want || outcomes(run) != (record.Outcomes{OK: 1, Rejected: 3, Abandoned: 1}) {
			t.Errorf("the server saw %v, and %+v", seen, outcomes(run))
		}
		wantNoSecret(t, run)
		stored, err := scenarios.Parse("run.json", run.Scenario)
		if err != nil || stored.Fingerprint() != run.Fingerprint {
			t.Errorf("the stored scenario is another: %v", err)
		}
	})
}

func TestMistakesInAStreamsKeysAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"body: {max_tokens: 1}":               "streams.s.body.max_tokens: Spillway sets",
		"headers: {a: '${SPILLWAY_UNSET}'}":   "streams.s.headers: the environment variable SPILLWAY_UNSET",
		`headers: {a: "hush\r\nb: injected"}`: "streams.s.headers A: the value holds a line break",
		"model: other":                        "of the stream s with 404",
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg, _ := serve(t, generator(nil, func(a asked) { http.NotFound(a.w, a.Request) }))
			_, err := Collect(t.Context(), scenario(t, burst(1)+", "+keys), cfg)
			if !errors.As(err, new(*InputError)) || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v", keys, err)
			}
		})
	}
}

func withDataset(t *testing.T, rows string) *scenarios.Scenario {
	t.Helper()
	dir := t.TempDir()
	const text = "streams: [{arrivals: {concurrency: 1, count: 1}, dataset: rows.jsonl, output_tokens: 3}]"
	err := errors.Join(
		os.WriteFile(filepath.Join(dir, "rows.jsonl"), []byte(rows), 0o600),
		os.WriteFile(filepath.Join(dir, "s.yaml"), []byte(text), 0o600))
	s, loadErr := scenarios.Load(filepath.Join(dir, "s.yaml"))
	if err = errors.Join(err, loadErr); err != nil {
		t.Fatal(err)
	}
	return s
}

const transcript = `{"messages": [{"role": "system", "content": "hush"}, {"role": "user", "content": "say \"é\""},
	{"role": "assistant", "content": "one two"}, {"role": "user", "content": "more"},
	{"role": "assistant", "content": "x"}]}`

func TestADatasetsTextIsSentAndNotKept(t *testing.T) {
	const system, user = `{"role":"system","content":"hush"},`, `{"role":"user","content":"say \"é\""}]`
	for api, want := range map[API]string{
		Chat:        `"messages":[` + system + user,
		Responses:   `"input":[` + strings.ReplaceAll(system+user, "}", `,"type":"message"}`),
		Anthropic:   `"system":"hush","messages":[` + user,
		Completions: `"prompt":"hush\n\nsay \"é\""`,
		SGLang:      `"text":"hush\n\nsay \"é\""`,
	} {
		synctest.Test(t, func(t *testing.T) {
			var body []byte
			cfg, _ := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if sent, _ := io.ReadAll(r.Body); r.Method == http.MethodPost {
					body = sent
				}
				http.Error(w, "cannot take "+string(body), http.StatusBadRequest)
			}))
			cfg.API, cfg.SkipPreflight = api, true
			wantNoSecret(t, collect(t, withDataset(t, transcript), cfg))
			if !json.Valid(body) || !strings.Contains(string(body), want) {
				t.Errorf("%s: %s", api, body)
			}
		})
	}
}

func TestADatasetsSegmentsAddUpToTheServersCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := bare(t, func(a asked) { a.stream(ms, gap, 50*len(a.words), -1) })
		r := collect(t, withDataset(t, transcript), cfg).Requests
		if len(r) != 2 || !slices.Equal(r[0].Prompt, r[1].Prompt[:len(r[0].Prompt)]) {
			t.Fatalf("%+v", r)
		}
		for i, want := range []int{150, 300} {
			for _, segment := range r[i].Prompt {
				want -= segment.Tokens
			}
			if want != 0 {
				t.Errorf("turn %d is off by %d: %v", i, want, r[i].Prompt)
			}
		}
	})
}

func TestResponsesAndAnthropic(t *testing.T) {
	for api, want := range map[API]string{
		Responses: `/v1/responses map[max_output_tokens:5 store:false] "" ""`,
		Anthropic: `/v1/messages map[max_tokens:5] "2023-06-01" "sk-key"`,
	} {
		synctest.Test(t, func(t *testing.T) {
			var got string
			cfg := bare(t, func(a asked) {
				for _, common := range []string{"input", "messages", "stream", "ignore_eos"} {
					delete(a.fields, common)
				}
				got = fmt.Sprintf("%s %v %q %q", a.URL.Path, a.fields,
					a.Header.Get("Anthropic-Version"), a.Header.Get("X-Api-Key"))
				page := recorded.Page(t, "llamacpp/"+string(api)+"-stream-ok")
				for event := range strings.SplitAfterSeq(page, "\n\n") {
					a.wait(10 * ms)
					a.send(event)
				}
			})
			cfg.API, cfg.APIKey = api, "sk-key"
			r := collect(t, scenario(t, burst(1)), cfg).Requests[0]
			ttft := map[API]time.Duration{Responses: 50 * ms, Anthropic: 30 * ms}[api]
			if got != want || r.Outcome != record.OK || r.PromptTokens != 21 || r.OutputTokens != 3 || r.TTFT != ttft {
				t.Errorf("%s: sent %s, and recorded %+v", api, got, r)
			}
		})
	}
}

func TestAServerThatDiesBeforeTheEndLeavesTheRunIncomplete(t *testing.T) {
	const lengths = ", prompt_tokens: 9, output_tokens: 5"
	for stream, mostFailed := range map[string]int{
		"arrivals: {concurrency: 4, count: 2000}" + lengths: 200,
		steady(20, 6): 30,
		"arrivals: {size: 9}, prompt_tokens: 9, output_tokens: 10000": 9,
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg, kill := serve(t, generator(nil, asked.ok))
			cfg.SkipPreflight = true
			time.AfterFunc(5*time.Second, kill)
			run, err := Collect(t.Context(), scenario(t, stream), cfg)
			if !errors.Is(err, ErrDown) || run.Complete || outcomes(run).Failed > mostFailed {
				t.Errorf("%s: %v, with %+v", stream, err, outcomes(run))
			}
		})
	}
}
