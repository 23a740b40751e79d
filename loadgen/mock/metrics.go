package mock

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/spillway-llm/spillway/model/engine"
)

const metricHelp = "Simulated by Spillway, and summed over all ranks."

// metrics serves /metrics under the engine's own names.
type metrics struct {
	server  *Server
	handler http.Handler
	ttft    prometheus.Histogram // nil if the engine has none

	mu     sync.Mutex
	totals totals
}

// totals count requests that have ended.
type totals struct {
	finished, aborted, promptTokens int64
	rejected                        [engine.TooLong + 1]int64
}

type snapshot struct {
	engine.Load
	totals
	kvUsage float64
}

// series is one line of the page. A name that ends in _total is a counter.
type series struct {
	name   string
	value  float64
	labels prometheus.Labels
}

func point[N int | int64 | float64](name string, value N, labels ...string) series {
	s := series{name: name, value: float64(value), labels: prometheus.Labels{}}
	for i := 0; i < len(labels); i += 2 {
		s.labels[labels[i]] = labels[i+1]
	}
	return s
}

func newMetrics(s *Server) *metrics {
	m := &metrics{server: s}
	registry := prometheus.NewRegistry()
	var labelled prometheus.Registerer = registry
	if name := s.dialect.ttftMetric; name != "" {
		labelled = prometheus.WrapRegistererWith(prometheus.Labels{"model_name": strings.ToValidUTF8(s.config.Model, "?")}, registry)
		m.ttft = prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: name, Help: metricHelp, Buckets: prometheus.ExponentialBuckets(0.01, 2, 17),
		})
		labelled.MustRegister(m.ttft)
	}
	labelled.MustRegister(m)
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
	return m
}

func (m *metrics) ended(r *request, p progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case !p.ended:
		m.totals.aborted++
	case p.rejected != 0:
		m.totals.rejected[p.rejected]++
	default:
		m.totals.finished++
		m.totals.promptTokens += int64(r.prompt.tokens)
		if m.ttft != nil {
			m.ttft.Observe(p.firstToken.Sub(p.submitted).Seconds())
		}
	}
}

// Describe says nothing, which lets Collect choose its series.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	s := m.server
	m.mu.Lock()
	now := snapshot{totals: m.totals}
	m.mu.Unlock()
	now.Load = s.clock.load()
	if e := s.config.Engine; e.DeviceTokens > 0 {
		pools := max(e.Replicas, 1)*max(e.Ranks, 1)*e.DeviceTokens + e.DecodeRanks*e.DecodeTokens
		now.kvUsage = float64(now.UsedTokens) / float64(pools)
	}
	for _, line := range s.dialect.series(s, now) {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(line.name, "_total") {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(line.name, metricHelp, nil, line.labels), kind, line.value)
	}
}

func sglangSeries(s *Server, now snapshot) []series {
	lines := []series{
		point("sglang:num_queue_reqs", now.Waiting),
		point("sglang:num_running_reqs", now.Running),
		point("sglang:num_prefill_bootstrap_queue_reqs", now.Reserving),
		point("sglang:num_prefill_inflight_queue_reqs", now.Transferring),
		point("sglang:num_used_tokens", now.UsedTokens),
		point("sglang:token_usage", now.kvUsage),
		point("sglang:realtime_tokens_total", now.PrefillTokens, "mode", "prefill_compute"),
		point("sglang:realtime_tokens_total", now.CachedTokens, "mode", "prefill_cache"),
		point("sglang:realtime_tokens_total", now.DecodedTokens, "mode", "decode"),
		point("sglang:cached_tokens_total", now.CachedTokens-now.HostHitTokens, "cache_source", "device"),
		point("sglang:prompt_tokens_total", now.promptTokens),
		point("sglang:generation_tokens_total", now.DecodedTokens),
		point("sglang:num_requests_total", now.finished),
		point("sglang:num_aborted_requests_total", now.aborted),
	}
	if now.Retractions > 0 {
		lines = append(lines, point("sglang:num_retracted_requests_total", now.Retractions))
	}
	if host := s.config.Engine.HostTokens; host > 0 {
		lines = append(lines,
			point("sglang:cached_tokens_total", now.HostHitTokens, "cache_source", "host"),
			point("sglang:hicache_host_used_tokens", now.HostTokens),
			point("sglang:hicache_host_total_tokens", host))
	}
	return lines
}

func vllmSeries(s *Server, now snapshot) []series {
	lines := []series{
		point("vllm:num_requests_waiting", now.Waiting+now.Reserving),
		point("vllm:num_requests_running", now.Running),
		point("vllm:kv_cache_usage_perc", now.kvUsage),
		point("vllm:prefix_cache_queries_total", now.PrefillTokens+now.CachedTokens),
		point("vllm:prefix_cache_hits_total", now.CachedTokens-now.HostHitTokens),
		point("vllm:external_prefix_cache_hits_total", now.HostHitTokens),
		point("vllm:prompt_tokens_total", now.promptTokens),
		point("vllm:generation_tokens_total", now.DecodedTokens),
		point("vllm:num_preemptions_total", now.Retractions),
		point("vllm:request_success_total", now.finished, "finished_reason", "length"),
		point("vllm:request_success_total", now.aborted, "finished_reason", "abort"),
		point("vllm:admission_rejections_total", now.rejected[engine.InFlightFull], "reason", "max_num_queued_reqs"),
		point("vllm:admission_rejections_total", now.rejected[engine.BacklogFull], "reason", "max_num_queued_tokens"),
	}
	e := s.config.Engine
	page := max(e.PageTokens, 1)
	for rank := range max(e.Ranks, 1) {
		lines = append(lines, point("vllm:cache_config_info", 1,
			"engine", strconv.Itoa(rank), "block_size", strconv.Itoa(page), "num_gpu_blocks", strconv.Itoa(e.DeviceTokens/page),
			"cache_dtype", cmp.Or(strings.ToValidUTF8(s.config.KVDtype, "?"), "auto")))
	}
	return lines
}

func llamaCppSeries(_ *Server, now snapshot) []series {
	return []series{
		point("llamacpp:requests_deferred", now.Waiting),
		point("llamacpp:requests_processing", now.Running),
		point("llamacpp:prompt_tokens_total", now.PrefillTokens),
		point("llamacpp:tokens_predicted_total", now.DecodedTokens),
	}
}
