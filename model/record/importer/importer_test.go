package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model/record"
)

const (
	header = "arrival_s,input_tokens,output_tokens,ttft_s,e2e_s,status\n"

	// Each of these holds the same two requests: one ok, and one rejected half a second later.
	plainTable = header + "10.5,100,3,,0.125,429\n10,100,3,0.25,1,200\n"
	vllm       = `{"backend": "vllm", "model_id": "m", "request_rate": 2, "start_times": [10, 10.5],
		"input_lens": [100, 100], "output_lens": [3, 0],
		"ttfts": [0.25, 0], "itls": [[0.25, 0.5], []], "latencies": [1, 0.125], "errors": ["", "Too Many Requests"]}`
	aiperf = `{"metadata": {"request_start_ns": 1762551801000000001, "request_end_ns": 1762551802000000001},
		"error": null, "metrics": {
		"time_to_first_token": {"value": 250, "unit": "ms"}, "request_latency": {"value": 1, "unit": "s"},
		"input_sequence_length": {"value": 100}, "output_sequence_length": {"value": 3}}}
		{"metadata": {"request_start_ns": 1762551801500000001, "request_end_ns": 1762551801625000001},
		"metrics": {"error_isl": {"value": 100}}, "error": {"code": 429}}`
	guideLevel = `{"config": {"strategy": {"type_": "constant", "rate": 2}},
		"metrics": {"request_totals": {"total": 3}}, "requests": {
		"successful": [{"request_start_time": 1768918377, "request_latency": 1, "time_to_first_token_ms": 250,
		"prompt_tokens": 100, "output_tokens": 3}],
		"errored": [{"request_start_time": 1768918377.5, "request_end_time": 1768918377.625, "prompt_tokens": 100,
			"info": {"error": "Client error '429 Too Many Requests' for url 'http://me:SECRET@host/v1'"}}],
		"incomplete": [{"request_start_time": null, "info": {"timings": {"request_start": null}}}]}}`
	oldGuide = `{"benchmarks": [{"args": {"strategy": {"type_": "poisson", "rate": 2}}, "requests": {
		"successful": [{"start_time": 1768918377, "first_token_time": 1768918377.25, "end_time": 1768918378,
		"prompt_tokens": 100, "output_tokens": 3}],
		"errored": [{"start_time": 1768918377.5, "end_time": 1768918377.625, "prompt_tokens": 100,
		"error": "HTTP 429"}]}}]}`
	perfResults = `[{"start_time": 10, "end_time": 11, "request": "SECRET", "error": null,
		"info": {"request_metrics": {"text": {"input_tokens": 98}},
		"response_metrics": {"output_tokens": 3, "output_token_times": [10.25, 10.5, 11],
		"server_usage": {"prompt_tokens": 100}}}},
		{"start_time": 10.5, "end_time": 10.625, "info": {"request_metrics": {"text": {"input_tokens": 100}}},
		"error": {"error_type": "HTTP Error 429", "error_msg": "SECRET"}}]`

	sglang = `{"backend": "sglang", "request_rate": Infinity, "max_concurrency": 2, "duration": 3.01,
		"server_info": {"tp_size": 4, "max_queued_requests": 32, "chunked_prefill_size": -1, "api_key": "SECRET"},
		"input_lens": [10, 20, 30], "output_lens": [2, 2, 2], "ttfts": [1, 0.5, 1],
		"itls": [[1], [0.5], [1]], "errors": ["", "", ""]}` + "\n"
)

func save(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, text string, opts Options) (*record.Run, error) {
	t.Helper()
	return Read(save(t, text), opts)
}

// check compares a run's requests and then its warning codes with want.
func check(t *testing.T, text string, opts Options, want string) *record.Run {
	t.Helper()
	run, err := read(t, text, opts)
	if err != nil {
		t.Fatal(err)
	}
	var parts []string
	for _, r := range run.Requests {
		parts = append(parts, fmt.Sprintf("%v %v %d %d/%d %v %v", r.Sent, r.Outcome,
			r.Code, r.PromptTokens, r.OutputTokens, r.TTFT, r.E2E))
	}
	for _, w := range run.Warnings {
		parts = append(parts, w.Code)
	}
	if got := strings.Join(parts, "; "); got != want {
		t.Errorf("%.50s:\n got %s\nwant %s", text, got, want)
	}
	if all, _ := json.Marshal(run); strings.Contains(string(all), "SECRET") {
		t.Errorf("a secret was kept: %s", all)
	}
	return run
}

func guide(levels ...string) string { return `{"benchmarks": [` + strings.Join(levels, ",") + `]}` }

const twoRequests = "0s ok 200 100/3 250ms 1s; 500ms rejected 429 100/0 0s 125ms"

func TestEveryFormatGivesTheSameRun(t *testing.T) {
	for _, text := range []string{
		plainTable, vllm, aiperf, guide(guideLevel), oldGuide, perfResults,
		strings.Replace(vllm, "[0.25, 0]", `["0.25", "0"]`, 1),
		"Results\r\n" + strings.Replace(vllm, "ttfts", "TTFTs", 1),
		"Status;TTFT (ms);e2e_s;arrival_s;input_tokens;output_tokens\n" +
			"200 OK;250;1,0;0;100;3\n429;NaN;125ms;0,5;0,1k;\n",
	} {
		check(t, text, Options{}, twoRequests)
	}
	check(t, `{"input_toks": 9, "output_toks": 2, "arrival_time": 1777142984,
		"queued_ts": 7, "first_token_ts": 7.5, "last_token_ts": 9}`,
		Options{}, "0s ok 200 9/2 500ms 2s")
}

func TestSendTimesAreInferredOnlyWhenTheyFollow(t *testing.T) {
	run := check(t, sglang, Options{},
		"0s ok 200 10/2 1s 2s; 0s ok 200 20/2 500ms 1s; 1s ok 200 30/2 1s 2s; send_times_inferred")
	want := record.Server{
		Engine: "sglang", Mode: "colocated", TP: 4, MaxQueuedRequests: 32,
		ChunkTokens: -1, NotSimulated: "--chunked-prefill-size -1",
	}
	if run.Server != want || run.Concurrency != 2 {
		t.Errorf("got %+v, concurrency %d", run.Server, run.Concurrency)
	}
	const atOnce = "0s ok 200 10/2 1s 2s; 0s ok 200 20/2 500ms 1s; 0s ok 200 30/2 1s 2s; "
	check(t, strings.NewReplacer(`": 2,`, `": null,`, "3.01", "2").Replace(sglang),
		Options{}, atOnce+"send_times_inferred")
	check(t, strings.Replace(sglang, "3.01", "9", 1), Options{}, atOnce+"duration_differs; no_send_times")
	run = check(t, strings.Replace(sglang, "Infinity", "4", 1), Options{}, atOnce+"no_send_times")
	if s := run.Summary(record.Targets{}); s.Throughput.Requests != 0 || run.Concurrency != 0 {
		t.Errorf("a load was made up: %+v, concurrency %d", s.Throughput, run.Concurrency)
	}
	check(t, guide(strings.Replace(guideLevel, `"total": 3`, `"total": 30`, 1)),
		Options{}, twoRequests+"; no_send_times")
}

func TestSeveralBenchmarks(t *testing.T) {
	second := strings.NewReplacer("17689183", "17689184", `"constant", "rate": 2`,
		`"concurrent", "streams": 4`).Replace(guideLevel)
	run := check(t, guide(guideLevel, second), Options{},
		twoRequests+"; 1m40s ok 200 100/3 250ms 1s; 1m40.5s rejected 429 100/0 0s 125ms; several_benchmarks")
	if run.Requests[2].Stream != "1-concurrent-4" || !strings.Contains(run.Warnings[0].Message,
		"0 = constant-2 (2 requests), 1 = concurrent-4") {
		t.Errorf("got %+v", run)
	}
	for _, choice := range []string{"1", "concurrent-4"} {
		run := check(t, guide(guideLevel, second), Options{Benchmark: choice}, twoRequests)
		if run.Concurrency != 4 || run.Start.Unix() != 1768918477 {
			t.Errorf("%s: got %+v", choice, run.Meta)
		}
	}
	check(t, sglang+vllm, Options{}, twoRequests+"; several_benchmarks")
}

func TestWhatToolsLetPassIsCorrected(t *testing.T) {
	check(t, header+"0,10,2,1,,200\n1,30,2,,1,200\n2,,2,,1,499\n3,20,2,,1,0\n", Options{},
		"0s ok 200 10/2 1s 0s; 1s failed 0 30/0 0s 1s; 2s abandoned 499 20/0 0s 1s; 3s failed 0 20/0 0s 1s; "+
			"empty_replies; no_end_times; lengths_assumed")
}

func TestErrorTexts(t *testing.T) {
	for text, want := range map[string]string{
		`{"message": "The request queue is full.", "code": 503}`:        "rejected 503 " + record.ReasonQueueFull,
		"Service Unavailable: Request waiting timeout reached.":         "rejected 503 " + record.ReasonQueueTimeout,
		"Service Unavailable: No available workers":                     "failed 503 " + record.ReasonOutage,
		"Service Temporarily Unavailable":                               "rejected 503 " + record.ReasonShed,
		"Bad Request: 429 tokens are too many":                          "failed 400 " + record.ReasonBadRequest,
		"Too\u00a0Many Requests":                                        "rejected 429 " + record.ReasonShed,
		"Gateway Timeout":                                               "failed 504 " + record.ReasonOutage,
		"Traceback:\n  line 503, in connect\nasyncio.TimeoutError\n":    "abandoned 0 " + record.ReasonTimeout,
		"Traceback:\n  timeout=5\nClientConnectorError: Cannot connect": "failed 0 " + record.ReasonOutage,
		"something else":                                                "failed 0 " + record.ReasonServerError,
	} {
		var r record.Request
		if fail(&r, 0, text); fmt.Sprintf("%v %d %s", r.Outcome, r.Code, r.Reason) != want {
			t.Errorf("%q: got %v %d %s, want %s", text, r.Outcome, r.Code, r.Reason, want)
		}
	}
}

func TestClosedLoopsAreNoticed(t *testing.T) {
	for _, c := range []struct {
		arrival     func(i int) float64
		concurrency int
		want        string
	}{
		{func(i int) float64 { return float64(i/4) * 1.001 }, 0, "is taken for a closed loop with concurrency 4"},
		{func(i int) float64 { return float64(i/4) * 1.001 }, 4, ""},
		{func(i int) float64 { return float64(i/4) * 1.001 }, 8, "up to 4 requests"},
		{func(i int) float64 { return float64(i/4+i/20*9) * 1.001 }, 0, "--concurrency 4"},
		{func(i int) float64 { return float64(i/4+i/8*9) * 1.001 }, 4, "rows were dropped"},
		{func(i int) float64 { return float64(i) / 30 }, 0, ""}, // steady, but open
		{func(int) float64 { return 0 }, 0, ""},
	} {
		text := header
		for i := range 80 {
			text += fmt.Sprintf("%f,10,2,0.5,1,200\n", c.arrival(i))
		}
		run, err := read(t, text, Options{Concurrency: c.concurrency})
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(run.Warnings)
		if strings.Contains(c.want, "is taken for") {
			c.concurrency = 4
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "[]" || run.Concurrency != c.concurrency {
			t.Errorf("got %s, concurrency %d; want %q", got, run.Concurrency, c.want)
		}
	}
}

func TestABurstWithHiddenRejectionsIsNoClosedLoop(t *testing.T) {
	run, err := read(t, header+strings.Repeat("0,10,2,0.5,1,200\n0,10,2,,,200\n", 10), Options{})
	if err != nil || !run.Warned("empty_replies") || run.Warned("looks_closed_loop") {
		t.Errorf("got %+v, %v", run, err)
	}
}

func TestSharedPrefix(t *testing.T) {
	fromFile := guide(strings.Replace(guideLevel, `"config": {`,
		`"config": {"requests": {"data": "[{'prefix_tokens': 60}]"}, `, 1))
	for _, run := range []*record.Run{
		check(t, plainTable, Options{SharedPrefixTokens: 60}, twoRequests),
		check(t, fromFile, Options{}, twoRequests+"; shared_prefix"),
	} {
		a, b := run.Requests[0].Prompt, run.Requests[1].Prompt
		if a[0] != b[0] || a[0].Tokens != 60 || a[1] == b[1] || a[1].Tokens != 40 {
			t.Errorf("got %v and %v", a, b)
		}
	}
}

func TestServerSettingsComeThroughTheOneReader(t *testing.T) {
	run, err := read(t, strings.Replace(sglang, `"tp_size": 4`, `"tp_size": 8, "dp_size": 1, "attn_dp_size": 8`, 1),
		Options{})
	if err != nil || run.Server.DP != 8 || !run.Server.DPAttention {
		t.Errorf("got %+v, %v", run, err)
	}
	if run := check(t, vllm, Options{}, twoRequests); run.Server != (record.Server{Engine: "vllm", Model: "m"}) {
		t.Errorf("got %+v", run.Server)
	}
	meta := filepath.Join(t.TempDir(), "meta.json")
	const saved = `{"vllm_version": "0.19.0", "engine_kwargs": {"model": "m", "tensor_parallel_size": 2,
		"max_num_seqs": 128, "max_num_batched_tokens": 2048, "max_model_len": null}}`
	if err := os.WriteFile(meta, []byte(saved), 0o600); err != nil {
		t.Fatal(err)
	}
	want := record.Server{
		Engine: "vllm", Version: "0.19.0", Model: "m", TP: 2, MaxRunningRequests: 128, ChunkTokens: 2048,
		LowPriorityFirst: true,
	}
	if got := servingSimServer(meta); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestASavedBodyShowsWhetherTheReplyMayStop(t *testing.T) {
	for body, want := range map[string]string{
		`{"prompt": "SECRET", "max_tokens": 64}`:                                         "64 true",
		`{"prompt": "SECRET", "max_tokens": 64, "ignore_eos": true}`:                     "64 false",
		`{"body": {"messages": [], "max_completion_tokens": 9, "ignore_eos": false}}`:    "9 true",
		`{"prompt": "SECRET 'ignore_eos': True, 'max_tokens': 5"}`:                       "0 true",
		`{'stream': True, 'body': {'max_tokens': 17, 'ignore_eos': True, 'prompt': ''}}`: "17 false",
		`{'stream': True, 'body': {'max_tokens': 17, 'prompt': 'SECRET'}}`:               "17 true",
		`{"prompt": "", "max_tokens": 2e9}`:                                              "0 true",
		`SECRET`:                                                                         "0 false",
		`{}`:                                                                             "0 false",
	} {
		quoted, _ := json.Marshal(body)
		for _, text := range []string{
			strings.Replace(perfResults, `"request": "SECRET"`, `"request": `+string(quoted), 1),
			guide(strings.Replace(guideLevel, `"request_latency"`,
				`"request_args": `+string(quoted)+`, "request_latency"`, 1)),
		} {
			r := check(t, text, Options{}, twoRequests).Requests[0]
			if got := fmt.Sprint(r.MaxTokens, r.MayStop); got != want {
				t.Errorf("%s: got %s, want %s", body, got, want)
			}
		}
	}
}

func TestAnInterruptedImportBlamesNoFile(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, text := range []string{plainTable, vllm} {
		if _, err := ReadContext(ctx, save(t, text), Options{}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, c := range map[string]struct {
		text string
		opts Options
	}{
		"this is a trace":                 {text: "arrival_s,input_tokens,output_tokens\n0,1,1\n"},
		"as trace.path":                   {text: `{"timestamp": 0, "input_length": 5}`},
		"the format is not known":         {text: `{"a": 1}`},
		"--save-detailed":                 {text: `{"completed": 5, "total_input_tokens": 50}`},
		"f: this file has only a bench":   {text: "rate,requests,input_tokens,output_tokens,ttft_mean_s\n"},
		"spillway fit. To import AIPerf":  {text: `{"time_to_first_token": {"avg": 1}, "start_time": "2026"}`},
		"spillway fit. To import its":     {text: `{"benchmarks": [{"request_totals": {"total": 3}, "requests": {}}]}`},
		"give it to spillway fit":         {text: `{"aggregated_metrics": {}}`},
		"has no requests":                 {text: header},
		"f:2:5: e2e_s is less than":       {text: header + "0,1,1,250,1,200\n"},
		`f:2:6: status is "fine"`:         {text: header + "0,1,1,1,1,fine\n"},
		"streams its replies":             {text: header + "0,1,1,,1,200\n"},
		"input_lens has 1 entries":        {text: strings.Replace(vllm, "100, 100", "100", 1)},
		`f:3:13: ttfts is "x"`:            {text: strings.Replace(vllm, "0.25, 0]", `"x", 0]`, 1)},
		"f:3:12: this is not valid JSON":  {text: strings.Replace(vllm, `"ttfts": `, `"ttfts": x`, 1)},
		"f:1:73: start_times is null":     {text: strings.Replace(vllm, "[10, ", "[NaN, ", 1)},
		"itls has a null":                 {text: strings.Replace(vllm, "[[0.25, ", "[[null, ", 1)},
		"output_token_times has a null":   {text: strings.Replace(perfResults, "10.5, 11]", "NaN, 11]", 1)},
		"check its unit":                  {text: strings.Replace(oldGuide, "1768918377,", "1768918377000,", 1)},
		"cut short":                       {text: perfResults[:200]},
		"lacks the fields of the AIPerf":  {text: aiperf + vllm},
		"the file has 0 = constant-2":     {guide(guideLevel), Options{Benchmark: "1"}},
		"longer than the shortest prompt": {plainTable, Options{SharedPrefixTokens: 101}},
	} {
		if _, err := read(t, c.text, c.opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

// Whatever imports must also save and open.
func FuzzImport(f *testing.F) {
	for _, seed := range []string{plainTable, vllm, sglang, aiperf,
		guide(guideLevel, guideLevel), oldGuide, perfResults} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		run, err := read(t, text, Options{})
		if err != nil {
			return
		}
		dir := t.TempDir()
		if err := run.Save(dir, false); err != nil {
			t.Fatal(err)
		}
		if _, err := record.Open(dir); err != nil {
			t.Fatal(err)
		}
	})
}
