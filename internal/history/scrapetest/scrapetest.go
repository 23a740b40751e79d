// Package scrapetest gives tests the metrics that an engine would have shown during a run. Its names,
// labels and buckets are written out as the real engines have them, and are not taken from the profiles.
package scrapetest

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// Dialect names an engine's metrics.
type Dialect struct {
	ttft, itl, e2e, prompts, outputs    string
	running, waiting                    string
	arrived, rejected, computed, cached string // any may be empty
	lookedUp, prompted                  string
	ttftBounds, tokenBounds             []float64
}

// The dialects.
var (
	SGLang = Dialect{
		ttft: `sglang:time_to_first_token_seconds{is_streaming="true",`, itl: "sglang:inter_token_latency_seconds{",
		e2e:     `sglang:e2e_request_latency_seconds{is_streaming="true",`,
		prompts: "sglang:prompt_tokens_histogram{", outputs: "sglang:generation_tokens_histogram{",
		running: `sglang:num_running_reqs{tp_rank="0",`, waiting: `sglang:num_queue_reqs{tp_rank="0",`,
		arrived:     `sglang:http_requests_total{endpoint="/v1/chat/completions",method="POST",`,
		computed:    `sglang:realtime_tokens_total{mode="prefill_compute",tp_rank="0",`,
		cached:      `sglang:realtime_tokens_total{mode="prefill_cache",tp_rank="0",`,
		ttftBounds:  []float64{.1, .2, .4, .6, .8, 1, 2, 4, 6, 8, 10, 20, 40, 60},
		tokenBounds: []float64{100, 300, 500, 700, 1e3, 1500, 2e3, 3e3, 4e3, 5e3, 6e3, 7e3, 8e3, 9e3, 1e4, 2e4},
	}
	VLLM = Dialect{
		ttft: `vllm:time_to_first_token_seconds{engine="0",`, itl: `vllm:inter_token_latency_seconds{engine="0",`,
		e2e:     `vllm:e2e_request_latency_seconds{engine="0",`,
		prompts: `vllm:request_prompt_tokens{engine="0",`, outputs: `vllm:request_generation_tokens{engine="0",`,
		running: `vllm:num_requests_running{engine="0",`, waiting: `vllm:num_requests_waiting{engine="0",`,
		rejected: `vllm:admission_rejections_total{reason="max_num_queued_reqs",`,
		lookedUp: `vllm:prefix_cache_queries_total{engine="0",`, cached: `vllm:prefix_cache_hits_total{engine="0",`,
		prompted:    `vllm:prompt_tokens_total{engine="0",`,
		ttftBounds:  []float64{.01, .02, .04, .06, .08, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80},
		tokenBounds: []float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000},
	}
)

// Start is when the runs begin, and Every the time between scrapes.
var (
	Start = time.Date(2025, 3, 31, 12, 0, 0, 0, time.UTC)
	Every = 15 * time.Second
)

// Series is one series, with a value for each scrape from Start on.
type Series struct {
	Name, Labels string // the labels lack their braces
	Values       []float64
}

// Scrape returns the series of a server that was sent some requests. Each also has these labels, such as pod="a".
func (d Dialect) Scrape(requests []record.Request, labels string) (all []Series) {
	var end time.Duration
	for _, r := range requests {
		end = max(end, r.Sent+r.E2E)
	}
	add := func(metric, suffix, more string, of func(r *record.Request, now time.Duration) float64) {
		name, own, _ := strings.Cut(metric, "{")
		s := Series{Name: name + suffix, Labels: own + more + labels}
		for now := time.Duration(0); now < end+Every && metric != ""; now += Every {
			var total float64
			for i := range requests {
				total += of(&requests[i], now)
			}
			s.Values = append(s.Values, total)
		}
		if s.Values != nil {
			all = append(all, s)
		}
	}
	type moment = func(*record.Request, time.Duration) bool
	count := func(metric, suffix, more string, when moment, amount func(*record.Request) float64) {
		add(metric, suffix, more, func(r *record.Request, now time.Duration) float64 {
			return one(when(r, now)) * amount(r)
		})
	}
	histogram := func(metric string, bounds []float64, when moment, value func(*record.Request) float64) {
		for _, bound := range append(slices.Clone(bounds), math.Inf(1)) {
			within := func(r *record.Request) float64 { return one(value(r) <= bound) }
			count(metric, "_bucket", fmt.Sprintf(`le="%g",`, bound), when, within)
		}
		count(metric, "_count", "", when, each)
		count(metric, "_sum", "", when, value)
	}

	histogram(d.ttft, d.ttftBounds, answered, func(r *record.Request) float64 { return r.TTFT.Seconds() })
	histogram(d.e2e, d.ttftBounds, finished, func(r *record.Request) float64 { return r.E2E.Seconds() })
	histogram(d.prompts, d.tokenBounds, finished, prompt)
	histogram(d.outputs, d.tokenBounds, finished, func(r *record.Request) float64 { return float64(r.OutputTokens) })
	add(d.itl, "_sum", "", decoding)
	add(d.itl, "_count", "", func(r *record.Request, now time.Duration) float64 {
		return decoding(r, now) / max((r.E2E-r.TTFT).Seconds(), 1e-9) * float64(r.OutputTokens-1)
	})
	count(d.running, "", "", func(r *record.Request, now time.Duration) bool {
		return answered(r, now) && !ended(r, now)
	}, each)
	count(d.waiting, "", "", func(r *record.Request, now time.Duration) bool {
		return sent(r, now) && !answered(r, now) && !ended(r, now) && r.Outcome != record.Rejected
	}, each)
	count(d.arrived, "", "", sent, each)
	count(d.rejected, "", "", sent, func(r *record.Request) float64 { return one(r.Outcome == record.Rejected) })
	count(d.computed, "", "", answered, func(r *record.Request) float64 { return prompt(r) - cached(r) })
	count(d.cached, "", "", answered, cached)
	count(d.lookedUp, "", "", answered, prompt)
	count(d.prompted, "", "", answered, prompt)
	return all
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func each(*record.Request) float64     { return 1 }
func prompt(r *record.Request) float64 { return float64(r.PromptTokens) }
func cached(r *record.Request) float64 { return float64(max(r.CachedTokens, 0)) }

func sent(r *record.Request, now time.Duration) bool     { return r.Sent < now }
func answered(r *record.Request, now time.Duration) bool { return r.TTFT > 0 && r.Sent+r.TTFT < now }
func ended(r *record.Request, now time.Duration) bool    { return r.Sent+r.E2E < now }
func finished(r *record.Request, now time.Duration) bool {
	return r.Outcome == record.OK && ended(r, now)
}

// decoding is the seconds for which r has been decoding.
func decoding(r *record.Request, now time.Duration) float64 {
	return one(answered(r, now)) * (min(now, r.Sent+r.E2E) - r.Sent - r.TTFT).Seconds()
}

// Write writes series as OpenMetrics. A value that is NaN was not scraped.
func Write(w io.Writer, all []Series) error {
	var text strings.Builder
	for _, s := range all {
		for i, value := range s.Values {
			if !math.IsNaN(value) {
				at := Start.Add(time.Duration(i) * Every).Unix()
				fmt.Fprintf(&text, "%s{%s} %s %d\n", s.Name, s.Labels, strconv.FormatFloat(value, 'f', -1, 64), at)
			}
		}
	}
	_, err := io.WriteString(w, text.String()+"# EOF\n")
	return err
}
