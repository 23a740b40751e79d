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

	"github.com/spillway-llm/spillway/internal/recorded"
	"github.com/spillway-llm/spillway/model/record"
)

func TestProbeGeneratesNothing(t *testing.T) {
	pages := map[string]string{"/v1/models": `{"data":[{"id":"a","max_model_len":64},{"id":"b"}]}`}
	cfg, _ := serve(t, generator(pages, func(asked) { t.Error("a probe generated") }))
	got, warnings, err := Probe(t.Context(), cfg)
	if want := (record.Server{Model: "a", ContextTokens: 64}); err != nil || got != want {
		t.Errorf("%+v, %v", got, err)
	}
	wantWarnings(t, warnings, "several_models")
}

func TestAddresses(t *testing.T) {
	for raw, want := range map[string]string{
		"localhost:30000": "http://localhost:30000", "[::1]:80/": "http://[::1]:80", "HTTPS://h/v1/": "https://h",
		"h/team/v1/chat/completions": "http://h/team", "u:p@h/generate?key=a://b": "http://h",
		"": "", "ftp://h": "", "http://": "", "h:port": "", "h:99999": "", "a b": "",
	} {
		u, _, err := parseRoot(raw)
		if (err != nil) != (want == "") || err == nil && u.Scheme+"://"+u.Host+u.Path != want {
			t.Errorf("%q: %v, %v; want %q", raw, u, err, want)
		}
	}
}

func TestScrapingReadsEveryQueueOfEveryServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queues = "sglang:num_queue_reqs 3\nsglang:num_prefill_bootstrap_queue_reqs 10\n"
		pages := generator(map[string]string{"/metrics": queues, "/vllm": recorded.Page(t, "vllm/metrics")}, asked.ok)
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
			if s.Source == "http://prefill.test/metrics" && s.Queued != 13 {
				t.Errorf("%+v", s)
			}
		}
		if len(bySource) != 2 || bySource["http://other.test/REDACTED"] < 5 {
			t.Error(bySource)
		}
		wantWarnings(t, run.Warnings, "scrape_failed")
	})
}

func TestLimitThatIsNotEnforced(t *testing.T) {
	const info = `{"max_queued_requests":4,"chunked_prefill_size":100}`
	for _, c := range []struct {
		size    int
		metrics string
		want    []string
	}{
		{40, "", []string{"queue_limit_not_enforced"}},
		{6, "sglang:num_queue_reqs 5", []string{"queue_limit_not_enforced"}},
		{6, "sglang:num_queue_reqs 4", nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			var order atomic.Int64
			cfg, _ := serve(t, generator(map[string]string{"/server_info": info, "/metrics": c.metrics}, func(a asked) {
				a.stream(time.Duration(order.Add(1))*time.Second, gap, len(a.words), 0)
			}))
			wantWarnings(t, collect(t, scenario(t, burst(c.size)), cfg).Warnings, c.want...)
		})
	}
}

func TestSecretsReachTheServerAndNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pages := map[string]string{"/server_info": `{"max_queued_requests":9,"api_key":"hush-5"}`}
		cfg, _ := serve(t, generator(pages, func(a asked) {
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
		all := fmt.Sprintf("%+v", collect(t, scenario(t, burst(2)), cfg))
		if strings.Contains(all, "hush") || !strings.Contains(all, "REDACTED") {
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
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
	if err := os.WriteFile(cfg.CAFile, certificate, 0o600); err != nil {
		t.Fatal(err)
	}
	if got := outcomes(collect(t, scenario(t, burst(3)), cfg)); got.OK != 3 {
		t.Error(got)
	}
}
