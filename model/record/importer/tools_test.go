package importer

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model/record"
)

func sample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestFilesWithoutSendTimes(t *testing.T) {
	llmPerf, genAI := sample(t, "llmperf"), sample(t, "genai-bench")
	check(t, llmPerf, Options{}, "0s ok 200 550/150 300ms 3s; 0s ok 200 550/150 400ms 3s; no_send_times")
	check(t, strings.Replace(llmPerf, "[", `[{"error_code": 429, "error_msg": "SECRET"},`, 1), Options{},
		"0s rejected 429 550/0 0s 0s; 0s ok 200 550/150 300ms 3s; 0s ok 200 550/150 400ms 3s; "+
			"no_send_times; lengths_assumed")

	const inTurn = "0s ok 200 500/21 200ms 600ms; 600ms ok 200 500/21 400ms 800ms; "
	if run := check(t, genAI, Options{}, inTurn+"send_times_inferred"); run.Concurrency != 1 {
		t.Errorf("%d clients", run.Concurrency)
	}
	inMilliseconds := strings.NewReplacer(`{"agg`, `{"_time_unit":"ms","agg`,
		":0.2,", ":200,", ":0.4,", ":400,", ":0.6,", ":600,", ":0.8,", ":800,")
	check(t, inMilliseconds.Replace(genAI), Options{}, inTurn+"send_times_inferred")
	withError := strings.NewReplacer(`:[{`, `:[{"error_code":500,"error_message":"SECRET"},{`, `y":1,`, `y":2,`)
	check(t, withError.Replace(genAI), Options{}, "0s failed 500 500/0 0s 0s; "+
		"0s ok 200 500/21 200ms 600ms; 0s ok 200 500/21 400ms 800ms; no_send_times; lengths_assumed")
}

func TestGuideLLMsWindowAndPrefix(t *testing.T) {
	for end, want := range map[string]int{"1790000004.7": 4, "1790000004.1": 3} {
		run, err := read(t, strings.Replace(sample(t, "guidellm-warmup"), "1790000004.7", end, 1), Options{})
		if err != nil {
			t.Fatal(err)
		}
		s := run.Summary(record.Targets{})
		if s.Requests != want || s.Warmup != 6-want || math.Abs(s.TTFT.Mean-0.1) > 1e-9 {
			t.Errorf("%d requests and %d left out, with a mean TTFT of %v", s.Requests, s.Warmup, s.TTFT.Mean)
		}
	}
	run, err := read(t, sample(t, "guidellm-prefix"), Options{})
	if err != nil {
		t.Fatal(err)
	}
	if prefix := run.Requests[0].Prompt[0]; prefix != run.Requests[3].Prompt[0] || prefix.Tokens != 1000 {
		t.Errorf("%+v", run.Requests)
	}
}

func TestTotalsAreSentToFit(t *testing.T) {
	for _, text := range []string{sample(t, "aiperf-totals"), sample(t, "vllm-totals"), `{"aggregated_metrics": {}}`} {
		if _, err := read(t, text, Options{}); err == nil || !strings.Contains(err.Error(), "give it to spillway fit") {
			t.Errorf("%.30s: %v", text, err)
		}
	}
}
