package history

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/textfile"
)

const start = 1_743_422_400

// series writes a sample every 15 s. A dash is a scrape that it missed.
func series(name, values string) (text string) {
	for i, value := range strings.Fields(values) {
		if value != "-" {
			text += fmt.Sprintf("%s %s %d\n", name, value, start+15*i)
		}
	}
	return text
}

func answers(labels, values string) string {
	return series("sglang:time_to_first_token_seconds_count{"+labels+"}", values)
}

func running(labels, values string) string {
	return series("sglang:num_running_reqs{"+labels+"}", values)
}

func read(text string, match Match) (*History, *textfile.Problems, error) {
	c, damage := NewCollector(match), &textfile.Problems{Path: "m.om", Endless: true}
	if err := c.ReadFile(context.Background(), strings.NewReader(text), Always, damage, func(int) {}); err != nil {
		return nil, damage, err
	}
	h, err := c.History(Always)
	return h, damage, err
}

func mustRead(t *testing.T, text string) *History {
	t.Helper()
	h, damage, err := read(text, nil)
	if err != nil || damage.Count() > 0 {
		t.Fatal(err, damage.Err())
	}
	return h
}

func TestRequestsAreCountedOnce(t *testing.T) {
	t.Parallel()
	const steady, idle = "100 110 120 130 140 150", "0 0 0 0 0 0"
	for name, c := range map[string]struct {
		text               string
		answered           float64
		replicas, restarts int
	}{
		"a counter's past is left out": {answers("", steady), 50, 1, 0},
		"a restart":                    {answers("", "100 110 120 4 14 24"), 44, 1, 1},
		"a restart that only another counter shows": {
			answers("", "1 2 3 30 40 50") +
				series("sglang:prompt_tokens_total", "9000 9100 9200 500 600 700"), 52, 1, 1,
		},
		"a restart that a rare counter shows late": {
			answers("", "100 110 4 14 24 34") + series("sglang:num_aborted_requests_total", "9 9 - - 1 1"), 44, 1, 1,
		},
		"two servers behind one query disagree": {answers("", "1000 1010 1008 1030 1040 1050"), 50, 1, 0},
		"a gap":                                 {answers("", "100 110 - - - 150"), 50, 1, 0},
		"a stale mark":                          {answers("", "100 110 NaN 130 140 150"), 50, 1, 0},
		"streamed or not": {
			answers(`is_streaming="true"`, steady) + answers(`is_streaming="false"`, "- - 3 4 5 6"), 56, 1, 0,
		},
		"a custom label": {
			running("", idle) + answers(`team="a"`, steady) + answers(`team="b"`, steady), 100, 1, 0,
		},
		"two pods": {answers(`pod="a"`, steady) + answers(`pod="b"`, steady), 100, 2, 0},
		"a pod replaces another": {
			answers(`pod="a"`, "100 110 120") + answers(`pod="b"`, "- - - 10 20 30"), 50, 1, 0,
		},
		"an old pod gets a new label": {
			answers(`pod="a"`, "100 110 120") + answers(`pod="a",zone="z"`, "- - - 130 140 150"), 40, 1, 0,
		},
		"two jobs scrape one pod": {
			answers(`instance="a",job="pods"`, steady) +
				answers(`instance="a",job="services",service="s"`, steady), 50, 1, 0,
		},
		"two clusters have one address": {
			answers(`instance="a",cluster="x",prometheus="x"`, steady) +
				answers(`instance="a",cluster="y",prometheus="y"`, steady), 100, 2, 0,
		},
		"a recording rule adds pods up": {
			answers(`pod="a"`, steady) + series("job:sglang:time_to_first_token_seconds_count", steady), 50, 1, 0,
		},
		"a pair of Prometheus servers": {
			answers(`instance="a",prometheus_replica="0"`, steady) +
				answers(`instance="a",prometheus_replica="1"`, steady), 50, 1, 0,
		},
		"a collector changes the name midway": {
			answers("", "100 110 120") +
				series("otel_sglang_time_to_first_token_seconds_count", "- - - 130 140 150"), 50, 1, 0,
		},
		"DP ranks": {
			series(`vllm:time_to_first_token_seconds_count{engine="0"}`, steady) +
				series(`vllm:time_to_first_token_seconds_count{engine="1"}`, steady), 100, 1, 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := mustRead(t, c.text)
			restarts, _ := h.Breaks()
			if got, replicas := h.Answered(
				h.Span,
			), h.Server(
				h.Span,
			).Replicas; got != c.answered || replicas != c.replicas ||
				restarts != c.restarts {
				t.Errorf("%v requests, %d replicas and %d restarts; want %v, %d and %d",
					got, replicas, restarts, c.answered, c.replicas, c.restarts)
			}
		})
	}
}

func TestTPRanksRepeatAndDPRanksAdd(t *testing.T) {
	t.Parallel()
	var text string
	for tp := range 4 {
		ranks := fmt.Sprintf(`dp_rank="%d",tp_rank="%d"`, tp/2, tp)
		text += running(ranks+`,priority=""`, "3 3") + running(ranks+`,priority="1"`, "2 2") +
			series(`sglang:realtime_tokens_total{mode="prefill_compute",`+ranks+"}", "0 1000") +
			series("sglang:max_total_num_tokens{"+ranks+"}", "5000 5000")
	}
	h := mustRead(t, text)
	s := h.Server(h.Span)
	got := []float64{
		h.Level(servers.Running, h.To),
		h.Prefilled(h.Span),
		float64(s.DP),
		float64(s.Replicas),
		float64(s.DeviceTokens),
	}
	if want := []float64{6, 2000, 2, 1, 5000}; !slices.Equal(got, want) {
		t.Errorf("running, tokens, dp, replicas and pool are %v, want %v", got, want)
	}
}

func TestBreaksEndARunOfSteps(t *testing.T) {
	t.Parallel()
	h := mustRead(t, answers("", "10 20 30 - - - 70 80 90 5 15 25 35"))
	var lengths []int
	for _, run := range h.Fleet[0].Unbroken(h.Span) {
		lengths = append(lengths, len(run))
	}
	if restarts, gaps := h.Breaks(); !slices.Equal(lengths, []int{2, 2, 3}) || restarts != 1 || gaps != 1 {
		t.Errorf("runs of %v steps, %d restarts, %d gaps", lengths, restarts, gaps)
	}
}

func TestITLFromWhateverThereIs(t *testing.T) {
	t.Parallel()
	ttft := answers("", "0 10 20") + series("sglang:time_to_first_token_seconds_sum", "0 5 10") +
		series("sglang:generation_tokens_total", "0 1000 2000")
	histogram := func(name, counts, sums string) string {
		return series("sglang:"+name+"_seconds_count", counts) + series("sglang:"+name+"_seconds_sum", sums)
	}
	for from, text := range map[string]string{
		"its own histogram": histogram("inter_token_latency", "0 1000 2000", "0 30 60"),
		"whole replies":     histogram("e2e_request_latency", "0 10 20", "0 34.7 69.4"),
		"running requests":  running("", "1 3 1"),
	} {
		h := mustRead(t, ttft+text)
		if got := h.ITL(Span{h.From + 15*time.Second, h.To}).Mean(); math.Abs(got-0.03) > 1e-9 {
			t.Errorf("from %s it is %v", from, got)
		}
	}
}

func TestRejections(t *testing.T) {
	t.Parallel()
	// The Prometheus Operator's own endpoint label pushes the server's aside.
	h := mustRead(t, answers(`endpoint="http"`, "0 60")+series(`sglang:num_queue_reqs{endpoint="http"}`, "0 10")+
		series(`sglang:http_requests_total{endpoint="http",exported_endpoint="/v1/chat/completions"}`, "0 100")+
		series(`sglang:http_requests_total{endpoint="http",exported_endpoint="/health"}`, "0 500")+
		series(`sglang:http_responses_total{endpoint="http",status_code="400"}`, "0 5")+
		series(`smg_http_responses_total{status_code="429",instance="router"}`, "0 7"))
	if rejected, estimated := h.Rejected(h.Span); rejected != 25 || !estimated || h.RouterRejected(h.Span) != 7 {
		t.Errorf("%v rejected, estimated %v, and %v by the router", rejected, estimated, h.RouterRejected(h.Span))
	}
}

func TestBucketsOfUnlikeReplicas(t *testing.T) {
	t.Parallel()
	bucket := func(pod, bound, values string) string {
		return series(fmt.Sprintf(`sglang:time_to_first_token_seconds_bucket{pod=%q,le=%q}`, pod, bound), values)
	}
	h := mustRead(t, answers(`pod="a"`, "0 10")+answers(`pod="b"`, "0 10")+
		bucket("a", "0.5", "0 1")+bucket("a", "1", "0 4")+bucket("a", "+Inf", "0 10")+
		bucket("b", "1.0", "0 6")+bucket("b", "+Inf", "0 10"))
	if got, want := h.Buckets(servers.TTFT, h.Span), []Bucket{{1, 0.5}, {math.Inf(1), 1}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestServerFromMetrics(t *testing.T) {
	t.Parallel()
	var text string
	for rank := range 2 {
		text += series(fmt.Sprintf(`vllm:num_requests_running{engine="%d"}`, rank), "1 1") +
			series(
				fmt.Sprintf(`vllm:cache_config_info{engine="%d",block_size="16",num_gpu_blocks="1000"}`, rank),
				"1 1",
			)
	}
	h := mustRead(t, text)
	if s := h.Server(h.Span); s.Engine != "vllm" || s.DP != 2 || s.DeviceTokens != 8000 || s.PageTokens != 16 {
		t.Errorf("got %+v", s)
	}

	h = mustRead(t, running(`pod="p",engine_type="prefill"`, "1 1")+
		running(`pod="d1",engine_type="decode"`, "1 1")+running(`pod="d2",engine_type="decode"`, "1 1"))
	if s := h.Server(h.Span); s.Mode != servers.Prefill || s.Replicas != 1 || s.DecodeReplicas != 2 {
		t.Errorf("got %+v", s)
	}
}

func TestSeveralModelsAreListed(t *testing.T) {
	t.Parallel()
	text := answers(`pod="a",model_name="it's"`, "0 5") + answers(`pod="b",model_name="b"`, "0 7")
	_, _, err := read(text, nil)
	if !IsMendable(err) || !strings.Contains(err.Error(), "--match model_name=b\n") ||
		!strings.Contains(err.Error(), `--match 'model_name=it'\''s'`) {
		t.Errorf("got %v", err)
	}
	match, _ := ParseMatch([]string{"model_name=b"})
	if h, _, err := read(text, match); err != nil || h.Answered(h.Span) != 7 || h.Model != "b" {
		t.Errorf("got %+v, %v", h, err)
	}
}

func TestValuesStayTextInAQuery(t *testing.T) {
	t.Parallel()
	match, err := ParseMatch([]string{`job=a"} or up{x="\`, "model=a.*|b"})
	want := `{__name__="m",job="a\"} or up{x=\"\\",model_name=~"a\\.\\*\\|b|"}`
	if got := match.Selector("m", "model_name"); err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	for _, bad := range []string{"job", `a"b=c`, "job!=x", "=x"} {
		if _, err := ParseMatch([]string{bad}); err == nil {
			t.Errorf("%s was taken", bad)
		}
	}
}

func TestFileForms(t *testing.T) {
	t.Parallel()
	const name = "sglang:time_to_first_token_seconds_count"
	h, damage, err := read(fmt.Sprintf("# TYPE x counter\nother 1 2\n%[1]s{a=\"}\\\"\"} 1 1743422400000\n"+
		"%[1]s{a=\"}\\\"\"} 9 1743422415.5 # {trace=\"t\"} 1\n%[1]s{a=\"cut\n%[1]s x 1743422430\n# EOF\n", name), nil)
	if err != nil || h.Answered(h.Span) != 8 || h.Length() != 15500*time.Millisecond || damage.Count() != 2 {
		t.Errorf("got %+v, %v, %v", h, err, damage.Err())
	}
	for text, want := range map[string]string{name + " 1\n": "one scrape", "up 1 1743422400\n": "--enable-metrics"} {
		if _, _, err := read(text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func FuzzReadFile(f *testing.F) {
	f.Add(answers(`pod="a"`, "1 5 2") + running(`pod="a",dp_rank="0"`, "1 - 3"))
	f.Add(
		series(
			`vllm:time_to_first_token_seconds_bucket{le="+Inf"}`,
			"1 2",
		) + series(
			`vllm:cache_config_info{block_size="1"}`,
			"1",
		),
	)
	f.Fuzz(func(t *testing.T, text string) {
		h, _, err := read(text, nil)
		if err != nil {
			return
		}
		h.Server(h.Span)
		h.Breaks()
		if n := h.Answered(h.Span); !(n >= 0) || math.IsInf(n, 0) {
			t.Errorf("%v requests", n)
		}
	})
}
