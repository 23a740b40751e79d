package main

import (
	"encoding/pem"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/history/scrapetest"
	"github.com/spillway-llm/spillway/internal/recorded/promtest"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/scenarios"
)

// awkwardModel would break a query, a page or a command that took it for anything but text.
const awkwardModel = `a"} or up{x="<script>$(b)`

// production returns the metrics of two models. The awkward one has two pods, of which one restarts
// while idle, and the other is scraped by two jobs. It also returns that model's requests.
func production(t *testing.T) (series []scrapetest.Series, requests int, meanTTFT float64) {
	t.Helper()
	d, err := model.LoadDeployment("", "engine=sglang", "prefill.tokens_per_s=10k", "decode.step=20ms")
	check(t, err)
	scrape := func(seed int, labels ...string) (all []scrapetest.Series) {
		s, err := scenarios.Parse("pod", fmt.Appendf(nil, "{seed: %d, streams: [{arrivals: {rate: 2, duration: 2m}, "+
			"prompt_tokens: {dist: uniform, min: 500, max: 2000}, output_tokens: 40}]}", seed))
		check(t, err)
		p, err := model.Predict(s, d, model.PredictOptions{Replications: 1, Keep: true})
		check(t, err)
		if seed > 0 {
			requests, meanTTFT = requests+p.Requests, meanTTFT+p.TTFT.Mean*float64(p.Requests)
		}
		for _, own := range labels {
			all = append(all, scrapetest.SGLang.Scrape(p.Run.Requests, own)...)
		}
		return all
	}
	pod := func(instance, job string) string {
		return fmt.Sprintf("instance=%q,job=%q,model_name=%q", instance, job, awkwardModel)
	}
	series = scrape(1, pod("a", "pods"))
	for i, after := range scrape(2, pod("a", "pods")) {
		series[i].Values = append(series[i].Values, after.Values...)
	}
	for _, s := range scrape(3, pod("b", "pods"), pod("b", "services")) {
		for len(s.Values) < len(series[0].Values) {
			s.Values = append(s.Values, s.Values[len(s.Values)-1])
		}
		series = append(series, s)
	}
	return append(series, scrape(0, `instance="c",model_name="other"`)...), requests, meanTTFT / float64(requests)
}

func runObserve(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	a := &app{args: append([]string{"observe"}, args...), stdout: &out, stderr: &errs}
	return a.execute(t.Context()), out.String(), errs.String()
}

func TestObserveARealPrometheus(t *testing.T) {
	t.Parallel()
	series, requests, meanTTFT := production(t)
	var history strings.Builder
	check(t, scrapetest.Write(&history, series))
	// So few samples make it refuse whole ranges, which must then be asked for in parts.
	plain := promtest.Start(t, history.String(), "--query.max-samples=500")

	// In front of it stands a gateway with a private CA, which wants a password and a tenant.
	proxy := httputil.NewSingleHostReverseProxy(plain)
	gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2-pw" ||
			r.Header.Get("X-Scope-OrgID") != "tenant-seven" {
			http.Error(w, "no org id", http.StatusUnauthorized)
			return
		}
		http.StripPrefix("/prometheus", proxy).ServeHTTP(w, r)
	}))
	t.Cleanup(gateway.Close)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	check(
		t,
		os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gateway.Certificate().Raw}), 0o600),
	)
	guarded := strings.Replace(gateway.URL, "://", "://me:hunter2-pw@", 1) + "/prometheus"

	from, to := "--from="+scrapetest.Start.Format(
		time.RFC3339,
	), "--to="+scrapetest.Start.Add(
		6*time.Minute,
	).Format(
		time.RFC3339,
	)
	dir := t.TempDir()
	code, stdout, stderr := runObserve(t, guarded, from, to, "--ca-cert", ca, "-H", "X-Scope-OrgID: tenant-seven",
		"--match", "model_name="+awkwardModel, "--set", "prefill.chunk_tokens=8192", "--out", dir, "--json")
	if code != exitDone {
		t.Fatal(stderr)
	}
	for path, want := range map[string][2]float64{
		"measured.requests":    {float64(requests), 0},
		"measured.ttft_s.mean": {meanTTFT, 1e-6}, "deployment.replicas": {2, 0},
		"check.replay.requests": {float64(requests), 0.03}, "deployment.prefill.tokens_per_s": {10_000, 0.2},
	} {
		if got := gjson.Get(stdout, path).Float(); math.Abs(got/want[0]-1) > want[1] {
			t.Errorf("%s is %v, want %v", path, got, want[0])
		}
	}
	page, err := os.ReadFile(filepath.Join(dir, reportFile))
	check(t, err)
	for _, text := range []string{"hunter2-pw", "tenant-seven", "<script>$(b)"} {
		if strings.Contains(string(page)+stdout, text) {
			t.Errorf("%s was written", text)
		}
	}

	for want, args := range map[string][]string{
		"2 there are 2 models":                     {plain.Host, from, to},
		"2 has no metrics of an engine from":       {plain.Host},
		"2 check --match for the labels [job]":     {plain.Host, from, to, "--match", "job=none"},
		"2 neither a Prometheus nor a model":       {plain.Host + "/wrong"},
		"1 certificate of its authority":           {guarded},
		"1 refused the credentials (HTTP 401: no ": {guarded, "--ca-cert", ca},
	} {
		code, _, stderr := runObserve(t, append(args, "--out", dir)...)
		if fmt.Sprint(code) != want[:1] || !strings.Contains(stderr, want[2:]) ||
			strings.Contains(stderr, "hunter2-pw") {
			t.Errorf("%q gave %d %s, want %s", args, code, stderr, want)
		}
	}
}
