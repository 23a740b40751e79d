package schedlog

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Package logfit tests and fuzzes the reader too, by what is fitted from it.

const testdata = "../../testdata/sglang"

func TestIs(t *testing.T) {
	other := filepath.Join(t.TempDir(), "router.log")
	if err := os.WriteFile(other, []byte("[2026-03-01 10:00:00] started\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{
		testdata + "/overload.log": true, other: false, testdata: false, "missing": false,
	} {
		if Is(path) != want {
			t.Errorf("Is(%q) is %v", path, !want)
		}
	}
}

func TestALogWithNoBatchesIsRefused(t *testing.T) {
	const quoted = "Receive: obj=GenerateReqInput(text='Prefill batch, #new-token: 5, #queue-req: 0')\n"
	_, err := Read(File{"router.log", strings.NewReader("[2026-03-01 10:00:00] started\n" + quoted)})
	if err == nil || !strings.Contains(err.Error(), `router.log: has no whole "Prefill batch"`) {
		t.Errorf("got %v", err)
	}
}

// Each figure has another value, so one that the profile names wrongly shows.
func TestEveryFigureIsRead(t *testing.T) {
	const text = "[2026-03-01 10:00:00 DP1 TP0] Prefill batch, #new-seq: 1, #new-token: 2, #cached-token: 3, " +
		"full token usage: 0.04, swa token usage: 0.05, mamba usage: 0.12, #running-req: 6, #queue-req: 7, " +
		"#pending-token: 8, #bootstrap-req: 9, #inflight-req: 10, cuda graph: False, " +
		"input throughput (token/s): 11.50\n" +
		"[2026-03-01 10:00:00 DP1 TP0] Decode batch, #running-req: 1, #token: 2, token usage: 0.03, " +
		"accept len: 4.25, accept rate: 0.5, cap len: 6.00, gen throughput (token/s): 7.00, #queue-req: 8\n"
	log, err := Read(File{"test.log", strings.NewReader(text)})
	if err != nil {
		t.Fatal(err)
	}
	at := time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)
	want := [2]Batch{
		{
			At: at, pd: true, Prompts: 1, Tokens: 2, Cached: 3, Usage: 0.04, WindowUsage: 0.05, StateUsage: 0.12,
			Running: 6, Queued: 7, Pending: 8, Reserving: 9, Throughput: 11.5, MissRate: 1,
		},
		{
			At: at, Decode: true, Running: 1, Tokens: 2, Usage: 0.03, AcceptLength: 4.25, Throughput: 7, Queued: 8,
			Pending: Absent, MissRate: 1,
		},
	}
	if q := log.Queues()[0]; q.dp != 1 || [2]Batch(q.Batches) != want {
		t.Errorf("got %+v", q)
	}
}

func TestALineThatARuntimeSplitIsJoined(t *testing.T) {
	const batch = "Decode batch, #running-req: 1, #token: 2, #queue-req: 0"
	first, second := "server_args=ServerArgs(x='"+strings.Repeat("a", dockerPartBytes), "', tp_size=4)"
	for name, text := range map[string]string{
		"Docker": `{"log":"` + first + `"}` + "\n" + `{"log":"` + second + `\n"}` + "\n" + `{"log":"` + batch + `\n"}`,
		"CRI":    "T stderr P " + first + "\nT stderr F " + second + "\nT stderr F " + batch,
	} {
		log, err := Read(File{name, strings.NewReader(text)})
		if err != nil || log.Main.Int("tp") != 4 || len(log.Main.Queues) != 1 {
			t.Errorf("%s: %+v, %v", name, log, err)
		}
	}
}

func TestTwoEnginesAreRefused(t *testing.T) {
	const text = "Decode batch, #running-req: 1, #token: 2, #queue-req: 0\n" +
		"Avg prompt throughput: 1.0 tokens/s, Avg generation throughput: 2.0 tokens/s, Waiting: 4 reqs\n"
	_, err := Read(File{"both.log", strings.NewReader(text)})
	if err == nil || !strings.Contains(err.Error(), "SGLang and vLLM") {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	paths, err := filepath.Glob("../../testdata/logs/*.log")
	if err != nil || len(paths) == 0 {
		f.Fatal("no samples", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text[:min(len(text), 1500)]))
	}
	f.Add(`{"log":"[2026-03-01 10:00:00 DP1 TP8] Decode batch, #running-req: 1, #token: 2, #queue-req: 0\n"}`)
	f.Add("T stderr P server_args={'dp_size': 2, 'nnodes': 2, 'x': [(\nT stderr F '\\'')]}\n" +
		"3: Prefill batch. #new-seq: 1, #new-token: 2, #queue-req: 3, input throughput (token/s): 4")
	f.Add("2 Engines Aggregated: Avg prompt throughput: 1, Avg generation throughput: 2, Waiting: 4\n" +
		"Mean acceptance length: 2.5\nMaximum concurrency for 8,192 tokens per request: 2.50x")
	f.Fuzz(func(t *testing.T, text string) {
		log, err := Read(File{"fuzz.log", strings.NewReader(text)})
		if err != nil {
			return
		}
		for _, side := range []Side{log.Main, log.Decoder} {
			if (side.Replicas == 0) != (len(side.Queues) == 0) || side.Replicas > len(side.Queues) {
				t.Errorf("%d replicas have %d queues", side.Replicas, len(side.Queues))
			}
			if slices.ContainsFunc(side.Queues, func(q *Queue) bool { return len(q.Batches) == 0 }) {
				t.Error("a queue has no batches")
			}
		}
	})
}
