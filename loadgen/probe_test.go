package loadgen

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spillway-llm/spillway/model/record"
)

func TestProbe(t *testing.T) {
	page := func(name string) string { return recordedPage(t, name) }
	for name, c := range map[string]struct {
		pages    map[string]string
		want     record.Server
		warnings []string
	}{
		"SGLang": {
			pages: map[string]string{"/v1/models": page("sglang/models"), "/server_info": page("sglang/server-info"), "/metrics": page("sglang/metrics")},
			want: record.Server{
				Engine: "sglang", Version: "1.0.1", Model: "rig", Mode: "colocated", SchedulePolicy: "fcfs", KVDtype: "auto", TP: 1, DP: 1,
				ChunkTokens: 2048, PageTokens: 1, MaxQueuedRequests: 2, MaxRunningRequests: 256, DeviceTokens: 131072, ContextTokens: 65536, Overlap: new(true),
			},
		},
		"a router that relays a prefill worker": {
			pages: map[string]string{
				"/v1/models": `{"data":[{"id":"m","owned_by":"self_hosted"}]}`, "/workers": `{"workers":[]}`,
				"/get_server_info": `{"disaggregation_mode":"prefill","max_queued_requests":32,"api_key":"x","dp_size":4,"enable_dp_attention":true,
					"max_running_requests":256,"enable_hierarchical_cache":true,"hicache_size":50,"hicache_ratio":2}`,
			},
			want: record.Server{
				Engine: "sglang", Model: "m", Mode: "prefill", Router: true, MaxQueuedRequests: 32, DP: 4, DPAttention: true,
				MaxRunningRequests: 64, HiCache: true, HiCacheSizeGB: 50,
			},
			warnings: []string{warnLimitIgnored},
		},
		"a router that describes itself": {
			pages: map[string]string{"/get_server_info": `{"router_manager":true,"workers_count":1}`},
			want:  record.Server{Engine: "sglang", Router: true},
		},
		"vLLM": {
			pages: map[string]string{"/v1/models": page("vllm/models"), "/version": `{"version":"9"}`, "/metrics": page("vllm/metrics")},
			want:  record.Server{Engine: "vllm", Version: "9", Model: "rig", KVDtype: "auto", DP: 1, PageTokens: 32, DeviceTokens: 262144, ContextTokens: 65536},
		},
		"llama.cpp": {
			pages: map[string]string{"/v1/models": page("llamacpp/models"), "/props": `{"total_slots":4,"default_generation_settings":{"n_ctx":4096}}`},
			want:  record.Server{Engine: "llama.cpp", Model: "tiny", MaxRunningRequests: 4, ContextTokens: 4096},
		},
		"something else": {pages: map[string]string{"/v1/models": "<html>", "/server_info": `{"a":1}`, "/props": "[", "/metrics": "tgi_queue_size{"}},
	} {
		cfg, _ := serve(t, generator(c.pages, func(asked) { t.Error("a probe generated") }))
		got, warnings, err := Probe(t.Context(), cfg)
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
		wantWarnings(t, warnings, c.warnings...)
	}
}

func TestAddresses(t *testing.T) {
	for raw, want := range map[string]string{
		"localhost:30000": "http://localhost:30000", "[::1]:80/": "http://[::1]:80", "HTTPS://h/v1/": "https://h",
		"h/team/v1/chat/completions": "http://h/team", "u:p@h/generate?key=a://b": "http://h",
		"": "", "ftp://h": "", "http://": "", "h:port": "", "h:99999": "", "a b": "",
	} {
		u, err := parseBase(raw)
		if (err != nil) != (want == "") || err == nil && public(u) != want {
			t.Errorf("%q: %v, %v; want %q", raw, u, err, want)
		}
	}
}

const ranks = `# HELP sglang:num_queue_reqs once
# HELP sglang:num_queue_reqs twice
sglang:num_queue_reqs{dp_rank="0",tp_rank="0"} 3
sglang:num_queue_reqs{dp_rank="0",tp_rank="1"} 3
sglang:num_queue_reqs{dp_rank="1",tp_rank="2"} 4
sglang:num_prefill_bootstrap_queue_reqs 10
sglang_num_decode_transfer_queue_reqs 100
sglang:num_running_reqs NaN
sglang:token_usage{dp_rank="0"} 0.5
sglang:token_usage{dp_rank="1"} 0.25
sglang:realtime_tokens_total{mode="decode"} 9
`

func TestScrapingReadsEveryQueueOfEveryServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pages := generator(map[string]string{"/metrics": ranks, "/vllm": recordedPage(t, "vllm/metrics")}, asked.ok)
		cfg, _ := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if (r.Header.Get("Authorization") != "") != (r.Host == "server.test") {
				t.Errorf("%s got the header %q", r.Host, r.Header.Get("Authorization"))
			}
			pages.ServeHTTP(w, r)
		}))
		cfg.APIKey, cfg.MetricsURLs = "sk-key", []string{"prefill.test", "other.test/vllm", "gone.test/none"}
		run := collect(t, scenario(t, steady(1, 5)), cfg)
		bySource := map[string]int{}
		for _, s := range run.Samples {
			bySource[s.Source]++
			if s.Source == "http://prefill.test/metrics" && (s.Queued != 117 || s.KVUsage != 0.5 || s.Running != 0 || s.Values["sglang:realtime_tokens_total{decode}"] != 9) {
				t.Errorf("%+v", s)
			}
		}
		if len(bySource) != 2 || bySource["http://other.test/vllm"] < 5 {
			t.Error(bySource)
		}
		wantWarnings(t, run.Warnings, "scrape_failed")
	})
}

func FuzzMetrics(f *testing.F) {
	f.Add(ranks)
	f.Add(recordedPage(f, "llamacpp/metrics"))
	f.Fuzz(func(t *testing.T, page string) {
		families, _ := parseMetrics(page)
		s, _ := sampleOf(families)
		if _, err := json.Marshal(s); err != nil || s.Queued < 0 {
			t.Error(s, err)
		}
	})
}

func TestLimitThatIsNotEnforced(t *testing.T) {
	const info = `{"max_queued_requests":4,"chunked_prefill_size":100}`
	for _, c := range []struct {
		size    int
		metrics string
		want    []string
	}{{40, "", []string{warnLimitIgnored}}, {6, "sglang:num_queue_reqs 5", []string{warnLimitIgnored}}, {6, "sglang:num_queue_reqs 4", nil}} {
		synctest.Test(t, func(t *testing.T) {
			var order atomic.Int64
			cfg, _ := serve(t, generator(map[string]string{"/server_info": info, "/metrics": c.metrics}, func(a asked) {
				a.stream(time.Duration(order.Add(1))*time.Second, 0, len(a.words), 0)
			}))
			wantWarnings(t, collect(t, scenario(t, burst(c.size)), cfg).Warnings, c.want...)
		})
	}
}

func TestSecretsReachTheServerAndNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, _ := serve(t, generator(map[string]string{"/server_info": `{"max_queued_requests":9,"api_key":"hush-5"}`}, func(a asked) {
			echo := fmt.Sprint(a.Header["Authorization"], a.Header["X-Token"], a.fields["user"], a.URL.RawQuery)
			if strings.Count(echo, "hush") != 4 {
				t.Errorf("the server got only %s", echo)
			}
			http.Error(a.w, echo, http.StatusInternalServerError)
		}))
		cfg.URL += "?key=hush-4"
		cfg.APIKey, cfg.Header = "hush-1", http.Header{"x-token": {"Token hush-2"}}
		cfg.Body = map[string]json.RawMessage{"user": []byte(`{"id":"hush-3"}`)}
		cfg.MetricsURLs = []string{"me:hush-6@other.test/none?token=hush-7"}
		if all := fmt.Sprintf("%+v", collect(t, scenario(t, burst(2)), cfg)); strings.Contains(all, "hush") || !strings.Contains(all, "REDACTED") {
			t.Error(all)
		}
	})
}

func TestPrivateCA(t *testing.T) {
	s := httptest.NewUnstartedServer(generator(nil, func(a asked) { a.stream(0, 0, len(a.words), 0) }))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	cfg := Config{URL: s.URL}
	if _, _, err := Probe(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "--ca-cert") {
		t.Errorf("an unknown authority gave %v", err)
	}
	cfg.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(cfg.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := outcomes(collect(t, scenario(t, burst(3)), cfg)); got.OK != 3 {
		t.Error(got)
	}
}
