package totals

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/model/record"
)

const header = "concurrency,requests,input_tokens,output_tokens,ttft_mean_s,itl_mean_s\n"

// tenth is the spread of lengths whose standard deviation is a tenth of their mean.
var tenth = math.Sqrt(3) / 10

// sample returns a file of testdata, with each old text replaced by the new one after it.
func sample(t testing.TB, name string, oldNew ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(text, oldNew[i]) {
			t.Fatalf("%s lacks %q", name, oldNew[i])
		}
		text = strings.Replace(text, oldNew[i], oldNew[i+1], 1)
	}
	return text
}

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustRead(t *testing.T, path string) []Run {
	t.Helper()
	runs, err := Read(t.Context(), path)
	if err != nil || !Is(path) {
		t.Fatalf("Is gave %v, and Read %v", Is(path), err)
	}
	return runs
}

func codes(list ...string) (warnings []record.Warning) {
	for _, code := range list {
		warnings = append(warnings, record.Warning{Code: code})
	}
	return warnings
}

// describe leaves out what may differ: the folder, the last digits, the warnings' wording and the server.
func describe(r Run) string {
	r.Name = filepath.Base(r.Name)
	r.Server = record.Server{}
	for i := range r.Warnings {
		r.Warnings[i].Message = ""
	}
	var fields []string
	for field, v := range reflect.ValueOf(r).Fields() {
		if !v.IsZero() && v.CanFloat() {
			fields = append(fields, fmt.Sprintf("%s=%.9g", field.Name, v.Float()))
		} else if !v.IsZero() {
			fields = append(fields, fmt.Sprintf("%s=%v", field.Name, v))
		}
	}
	return strings.Join(fields, " ")
}

func TestSamples(t *testing.T) {
	for name, want := range map[string][]Run{
		"summary.csv": {
			{Name: "summary.csv:2", Concurrency: 8, Requests: 80, InputTokens: 921.5, OutputTokens: 100,
				InputSpread: 0.1, OutputSpread: 0.1, TTFTMean: 0.25, TTFTP99: 0.75, ITLMean: 0.0125},
			{Name: "summary.csv:3", Rate: 2.5, Requests: 300, InputTokens: 2000, OutputTokens: 1, TTFTMean: 0.5},
		},
		"vllm-totals.json": {
			{Name: "vllm-totals.json", Concurrency: 16, Requests: 200, InputTokens: 2000, OutputTokens: 100,
				TTFTMean: 0.9, TTFTP50: 0.7, TTFTP99: 3, ITLMean: 0.039, Duration: 60,
				Warnings: codes("spread_assumed")},
		},
		"sglang.jsonl": {
			{Name: "sglang.jsonl:1", Concurrency: 4, Requests: 40, InputTokens: 800, OutputTokens: 80,
				InputSpread: 0.25, OutputSpread: 0.25, TTFTMean: 0.2, TTFTP50: 0.15, TTFTP99: 0.6, ITLMean: 0.01,
				Duration: 10},
			{Name: "sglang.jsonl:2", Rate: 2, Requests: 40, InputTokens: 200, OutputTokens: 101,
				TTFTMean: 0.1, ITLMean: 0.02, Duration: 21, Warnings: codes("spread_assumed")},
		},
		"printed.txt": {
			{Name: "printed.txt:5", Rate: 0.125, Requests: 100, InputTokens: 1200, OutputTokens: 100,
				SharedTokens: 200, TTFTMean: 0.3, TTFTP50: 0.25, TTFTP99: 0.9, ITLMean: 0.02, Duration: 802,
				Warnings: codes("spread_assumed")},
			{Name: "printed.txt:20", Concurrency: 4, Requests: 40, InputTokens: 800, OutputTokens: 80,
				TTFTMean: 0.2, Duration: 10, Warnings: codes("spread_assumed")},
			{Name: "printed.txt:28", Requests: 40, InputTokens: 800, OutputTokens: 80,
				InputSpread: 0.25, OutputSpread: 0.25, TTFTMean: 0.7, ITLMean: 0.01, Duration: 2},
		},
		"aiperf.json": {
			{Name: "aiperf.json", Concurrency: 16, Rate: 2, Even: true, Requests: 80, InputTokens: 1000,
				OutputTokens: 100, InputSpread: tenth, OutputSpread: 0.2, SharedTokens: 300, TTFTMean: 0.2,
				TTFTP50: 0.15, TTFTP90: 0.3, TTFTP95: 0.4, TTFTP99: 0.5, ITLMean: 0.02, Duration: 40},
		},
		"guidellm.json": {
			{Name: "guidellm.json 0-constant-2", Rate: 2, Even: true, Requests: 38, InputTokens: 1000,
				OutputTokens: 100, InputSpread: tenth, SharedTokens: 300, TTFTMean: 0.2, TTFTP50: 0.15, TTFTP99: 0.5,
				ITLMean: 0.02, Duration: 20, Warnings: codes("requests_left_out", "run_skipped")},
			{Name: "guidellm.json 2-concurrent-4", Concurrency: 4, Requests: 40, InputTokens: 500, OutputTokens: 1,
				TTFTMean: 0.1, Warnings: codes("warmup_left_out")},
		},
		"genai-bench.json": {
			{Name: "genai-bench.json", Concurrency: 2, Requests: 20, InputTokens: 1000, OutputTokens: 100,
				InputSpread: tenth, TTFTMean: 0.2, TTFTP50: 0.15, TTFTP90: 0.3, TTFTP95: 0.4, TTFTP99: 0.5,
				ITLMean: 0.02, Duration: 22, Warnings: codes("requests_left_out")},
		},
	} {
		runs := mustRead(t, filepath.Join("testdata", name))
		if strings.Contains(fmt.Sprint(runs), "secret") {
			t.Errorf("%s: the API key was kept", name)
		}
		if len(runs) != len(want) {
			t.Fatalf("%s has %d runs, want %d", name, len(runs), len(want))
		}
		for i := range runs {
			if got, want := describe(runs[i]), describe(want[i]); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
	}
}

func TestServers(t *testing.T) {
	for name, want := range map[string]string{
		"vllm-totals.json": "vllm m 0 0",
		"sglang.jsonl":     "sglang  2 4096",
		"printed.txt":      " m 0 0",
		"aiperf.json":      " m 0 0",
		"guidellm.json":    " m 0 0",
	} {
		s := mustRead(t, filepath.Join("testdata", name))[0].Server
		if got := fmt.Sprintf("%s %s %d %d", s.Engine, s.Model, s.TP, s.ChunkTokens); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

// perf returns AIPerf's sample with other settings.
func perf(t *testing.T, config string) string {
	metrics, _, _ := strings.Cut(sample(t, "aiperf.json"), `"input_config"`)
	return metrics + `"input_config": ` + config + "}"
}

// vllm returns vLLM's sample with other fields in place of its rate.
func vllm(t *testing.T, fields string) string {
	return sample(t, "vllm-totals.json", `"request_rate": "inf"`, fields)
}

func TestSettings(t *testing.T) {
	const lists = `{"request_rate": 1, "completed": 10, "total_input_tokens": 1000, "total_output_tokens": 50,
		"input_lens": [90, 110, 90, 110, 90, 110, 90, 110, 90, 110, 9000],
		"output_lens": [5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 0], "mean_ttft_ms": 100}`
	for _, c := range []struct{ text, want string }{
		{"Monday\n\nRate;Requests;Input tokens;Output tokens;TTFT mean (ms)\n;;;;\n0,5;10;1024,5;8;250,5\n",
			"Rate=0.5 Requests=10 InputTokens=1024.5 OutputTokens=8 TTFTMean=0.2505 Warnings=[{spread_assumed }]"},
		{"rate,requests,input_tokens,output_tokens,ttft_mean_s\ninf,10,15k,8,1\n", "f Requests=10 InputTokens=15000"},
		{vllm(t, `"request_rate": Infinity, "burstiness": 0.5`), "Concurrency=16 Requests=200"},
		{vllm(t, `"request_rate": 3, "burstiness": Infinity`), "Concurrency=16 Rate=3 Even=true"},
		{vllm(t, `"request_rate": 3, "burstiness": 1.0, "request_goodput:": null`), "Rate=3 Requests=200"},
		{sample(t, "vllm-totals.json", "60.0", "6000"), "duration_differs"},
		{sample(t, "vllm-totals.json", "200", "210"), "requests_left_out"},
		{lists, "InputSpread=0.173205081 TTFTMean=0.1 Warnings=[{requests_left_out }]"},
		{strings.Replace(lists, "[90,", "[900,", 1), "InputSpread=0.99"},
		{sample(t, "sglang.jsonl", `"random",`,
			`"generated-shared-prefix", "cache_report": {"total_cached_tokens": 20000},`), "SharedTokens=500"},
		{perf(t, `{"loadgen": {"request_rate": 2}}`), "f Rate=2 Requests=80"},
		{perf(t, `{"loadgen": {"concurrency": 5, "request_rate_mode": "concurrency_burst"}}`),
			"Concurrency=5 Requests=80"},
		{perf(t, `{"perf_analyzer": {"stimulus": {"request_rate": 2}}}`), "f Rate=2 Even=true"},
		{perf(t, `{"concurrency": 5, "num_prefix_prompts": 1, "prefix_prompt_length": 64}`), "SharedTokens=64"},
		{perf(t, `{"concurrency": 5, "num_dataset_entries": 10}`), "prompts_repeat"},
		{sample(t, "aiperf.json", "80.0", "101"), "prompts_repeat"},
		{sample(t, "aiperf.json", `"ms", "avg": 20.0`, `"us", "avg": 5000`), "ITLMean=0.005"},
		{sample(t, "guidellm.json", `"constant"`, `"poisson"`, "512", "8"), "Concurrency=8 Rate=2 Requests=38"},
		{sample(t, "guidellm.json", `"constant"`, `"synchronous"`), "Concurrency=1 Requests=38"},
		{sample(t, "guidellm.json", `"constant"`, `"throughput"`), "0-throughput Requests=38"},
		{sample(t, "genai-bench.json", `"ms"`, `"s"`), "TTFTMean=200 "},
		{sample(t, "genai-bench.json", "20000", "18000"), "warmup_left_out"},
	} {
		if got := describe(mustRead(t, save(t, c.text))[0]); !strings.Contains(got, c.want) {
			t.Errorf("got %s\nwant %s\nfrom %s", got, c.want, c.text)
		}
	}
}

func TestGenAIBenchSettingsBesideTheResult(t *testing.T) {
	for flag, want := range map[string]int{"--prefix-len 300": 300, "--prefix-ratio 0.25": 250, "": 0} {
		path := save(t, sample(t, "genai-bench.json"))
		settings := `{"cmd": "genai-bench benchmark ` + flag + `", "model": "m", "server_engine": "SGLang"}`
		beside := filepath.Join(filepath.Dir(path), "experiment_metadata.json")
		if err := os.WriteFile(beside, []byte(settings), 0o600); err != nil {
			t.Fatal(err)
		}
		r := mustRead(t, path)[0]
		if r.SharedTokens != want || r.Server != (record.Server{Engine: "sglang", Model: "m"}) {
			t.Errorf("%q gave %+v", flag, r)
		}
	}
}

func TestRefusals(t *testing.T) {
	const row = "1,1,1,1,1,1\n"
	with := func(column string) string { return strings.Replace(header, "itl_mean_s", column, 1) }
	for _, c := range []struct{ text, want string }{
		{header, "f: the file has no runs"},
		{header[len("concurrency,"):], "the load is missing"},
		{header + ",1,1,1,1,1\n", "f:2: the row has no load"},
		{header + "1,1,-5,1,1,1\n", `f:2:3: input_tokens "-5" cannot be below 0`},
		{header + "1,1,NaN,1,1,1\n", `f:2:3: input_tokens "NaN" is not a number`},
		{header + "1,1,\"1,024\",1,1,1\n", "could be a decimal or thousands"},
		{header + "1,1,1,1,,1\n", "f:2:5: ttft_mean_s is empty"},
		{header + "1,1,1,1,0,1\n", "the mean TTFT is 0"},
		{header + "2000000,1,1,1,1,1\n", "the concurrency is 2000000; it must be from 0 to"},
		{header + "1,20000000,1,1,1,1\n", "the number of requests is 20000000"},
		{header + "1,1,1,2e7,1,1\n", "the mean of output tokens is 20000000"},
		{header + strings.Repeat(row, maxRuns+1), "f:1002: there are more runs than the limit"},
		{"gpu," + header + "Total," + row, "f:2: this row sums up the others"},
		{with("length_spread") + row, "f:2:6: length_spread is 1; it must be below 1"},
		{with("itl_mean") + row, "f:1:6: itl_mean has no unit"},
		{with("ttft_p50_s,ttft_p99_s") + "1,1,1,1,1,2,1\n", "a percentile of TTFT is below a lower one"},

		{sample(t, "vllm-totals.json", "900.0", "-1"), "f:12:18: mean_ttft_ms is -1"},
		{sample(t, "vllm-totals.json", "900.0", "NaN"), "lack the mean TTFT; run the benchmark again with"},
		{sample(t, "vllm-totals.json", "39.0", "0.0001"), "run it with streaming"},
		{sample(t, "vllm-totals.json", `"completed": 200`, `"completed": 0`), "none of its requests succeeded"},
		{vllm(t, `"request_rate": 3, "failed": 50`), "50 of its 250 requests failed"},
		{vllm(t, `"request_rate": 3, "burstiness": 0.5`), "neither Poisson nor even"},
		{vllm(t, `"request_rate": "inf", "ramp_up_strategy": "linear"`), "ramped"},
		{vllm(t, `"request_rate": "trace"`), "followed a trace"},
		{vllm(t, `"dataset_name": "generated-shared-prefix"`), "several prefixes"},
		{sample(t, "printed.txt", "Traffic request rate: inf\nMaximum request concurrency: 4\n", ""),
			"f:18: these totals lack the load; keep all that the benchmark prints"},
		{sample(t, "printed.txt", "300.00", "xxx"), `f:5: mean_ttft_ms is "xxx"`},
		{`{"conc": 4, "tput_per_gpu": 100}`, "InferenceX's digest lacks"},

		{sample(t, "aiperf-totals.json"), "lack the load, the number of requests and the lengths"},
		{"Metric,avg,min,max,p99\nTime to First Token (ms),1,1,1,1\n", "does not state the load; name the JSON"},
		{sample(t, "aiperf.json", `"ms"`, `"hours"`), `unit is "hours"`},
		{sample(t, "aiperf.json", `"constant"`, `"fixed_schedule"`), "followed a trace"},
		{sample(t, "aiperf.json", `"rate": 2.0`, `"rate": 2.0, "rate_ramp": {"duration": 5}`), "ramped"},
		{sample(t, "aiperf.json", `"warmup"`, `"first"`), "several phases"},
		{sample(t, "aiperf.json", `"pool_size": 1`, `"pool_size": 8`), "several prefixes"},
		{sample(t, "aiperf.json", `"length": 300`, `"length": 3000`), "longer than the mean prompt"},
		{sample(t, "aiperf.json", `"0.13.0"`, `"0.13.0", "was_cancelled": true`), "stopped early"},
		{sample(t, "guidellm.json", `"prefix_count": 1`, `"prefix_count": 4`, "output_tokens=1", "turns=3"),
			"earlier turns"},
	} {
		path := save(t, c.text)
		if _, err := Read(t.Context(), path); err == nil || !strings.Contains(err.Error(), c.want) || !Is(path) {
			t.Errorf("Is gave %v, and Read %v\nwant %s", Is(path), err, c.want)
		}
	}
}

func TestOtherFilesAreNotTotals(t *testing.T) {
	const log = "[2026-01-01 10:00:00] Prefill batch, #new-seq: 1, #new-token: 8192\n"
	for _, text := range []string{
		"",
		log,
		log + sample(t, "printed.txt"),
		`{"log": "{\"benchmarks\": 1}"}`,
		`{"format_version": 1, "kind": "measured"}`,
		`{"timestamp": 0, "input_length": 5, "output_length": 1}`,
		`{"metadata": {"request_start_ns": 1}, "metrics": {"time_to_first_token": {"value": 1}}}`,
		"arrival_s,input_tokens,output_tokens,ttft_s,e2e_s,status,concurrency,requests\n0,1,1,1,1,200,1,1\n",
		"TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46,374,44\n",
	} {
		path := save(t, text)
		if _, err := Read(t.Context(), path); Is(path) || err == nil {
			t.Errorf("this passed for totals: %s", text)
		}
	}
	if Is(t.TempDir()) {
		t.Error("a folder passed for totals")
	}
}

func TestReadStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Read(ctx, "testdata/summary.csv"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	samples, err := os.ReadDir("testdata")
	if err != nil {
		f.Fatal(err)
	}
	for _, entry := range samples {
		if !entry.IsDir() {
			f.Add(sample(f, entry.Name()))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		path := save(t, text)
		runs, err := Read(t.Context(), path)
		if (err == nil) == (len(runs) == 0) || err != nil && !strings.HasPrefix(err.Error(), path) {
			t.Fatalf("got %d runs and %v", len(runs), err)
		}
		for _, r := range runs {
			spreads := min(r.InputSpread, r.OutputSpread) >= 0 && max(r.InputSpread, r.OutputSpread) < 1
			if len(r.faults()) > 0 || !spreads || r.SharedTokens < 0 {
				t.Errorf("took %+v", r)
			}
		}
	})
}
