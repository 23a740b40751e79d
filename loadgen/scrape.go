package loadgen

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/spillway-llm/spillway/model/record"
)

// role is the part that a metric plays in a Sample, beside being one of its Values.
type role int

const (
	roleValue role = iota
	roleQueued
	roleRunning
	roleUsage // a share, so ranks give their highest and not their sum
)

// metricRoles lists the metrics that are kept.
var metricRoles = map[string]role{
	"sglang:num_queue_reqs":                     roleQueued,
	"sglang:num_prefill_bootstrap_queue_reqs":   roleQueued,
	"sglang:num_prefill_prealloc_queue_reqs":    roleQueued,
	"sglang:num_prefill_inflight_queue_reqs":    roleQueued,
	"sglang:num_decode_prealloc_queue_reqs":     roleQueued,
	"sglang:num_decode_transfer_queue_reqs":     roleQueued,
	"sglang:num_decode_host_receive_queue_reqs": roleQueued,
	"sglang:num_running_reqs":                   roleRunning,
	"sglang:token_usage":                        roleUsage,
	"sglang:full_token_usage":                   roleUsage,
	"sglang:swa_token_usage":                    roleUsage,
	"sglang:realtime_tokens_total":              roleValue,
	"sglang:cached_tokens_total":                roleValue,
	"sglang:prompt_tokens_total":                roleValue,
	"sglang:generation_tokens_total":            roleValue,
	"sglang:num_retracted_requests_total":       roleValue,
	"sglang:num_aborted_requests_total":         roleValue,
	"sglang:num_bootstrap_failed_reqs_total":    roleValue,
	"sglang:num_transfer_failed_reqs_total":     roleValue,
	"sglang:hicache_host_used_tokens":           roleValue,
	"sglang:hicache_host_total_tokens":          roleValue,
	"smg_worker_requests_active":                roleRunning,
	"smg_http_rate_limit_total":                 roleValue,
	"smg_worker_retries_total":                  roleValue,
	"vllm:num_requests_waiting":                 roleQueued,
	"vllm:num_requests_running":                 roleRunning,
	"vllm:kv_cache_usage_perc":                  roleUsage,
	"vllm:gpu_cache_usage_perc":                 roleUsage,
	"vllm:prefix_cache_queries_total":           roleValue,
	"vllm:prefix_cache_hits_total":              roleValue,
	"vllm:external_prefix_cache_hits_total":     roleValue,
	"vllm:prompt_tokens_total":                  roleValue,
	"vllm:generation_tokens_total":              roleValue,
	"vllm:num_preemptions_total":                roleValue,
	"vllm:admission_rejections_total":           roleValue,
	"vllm:cache_config_info":                    roleValue,
	"llamacpp:requests_deferred":                roleQueued,
	"llamacpp:requests_processing":              roleRunning,
	"llamacpp:prompt_tokens_total":              roleValue,
	"llamacpp:tokens_predicted_total":           roleValue,
	"tgi_queue_size":                            roleQueued,
	"tgi_batch_current_size":                    roleRunning,
}

type families = map[string]*dto.MetricFamily

func (c *client) scrape(ctx context.Context, u *url.URL) (families, error) {
	status, page, err := c.get(ctx, u)
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK {
		return nil, fmt.Errorf("HTTP %d", status)
	}
	return parseMetrics(page)
}

// parseMetrics parses only the samples that are kept. Most of a page is
// histograms, and the parser would refuse the repeated HELP lines of some servers.
func parseMetrics(page string) (families, error) {
	var kept strings.Builder
	for line := range strings.Lines(page) {
		line = strings.TrimSpace(line)
		end := strings.IndexAny(line, "{ \t")
		if end < 0 {
			continue
		}
		name := line[:end]
		if rest, ok := strings.CutPrefix(name, "sglang_"); ok { // some collectors forbid colons
			name = "sglang:" + rest
		}
		if _, ok := metricRoles[name]; ok {
			kept.WriteString(name + line[end:] + "\n")
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(strings.NewReader(kept.String()))
}

// sampleOf adds up a page's data-parallel ranks, and reports whether it knew any metric.
func sampleOf(page families) (record.Sample, bool) {
	s := record.Sample{Values: map[string]float64{}}
	for name, family := range page {
		if strings.HasSuffix(name, "_info") {
			continue
		}
		// The tensor- and pipeline-parallel ranks of one scheduler repeat its
		// figures, as do its series for single priorities.
		bySeries := map[[2]string]float64{}
		for _, m := range family.GetMetric() {
			key := name
			if kind := label(m, "mode") + label(m, "cache_source"); kind != "" {
				key += "{" + kind + "}"
			}
			series := [2]string{key, schedulerOf(m)}
			bySeries[series] = max(bySeries[series], valueOf(m))
		}
		for series, v := range bySeries {
			switch metricRoles[name] {
			case roleUsage:
				s.KVUsage = max(s.KVUsage, v)
				s.Values[series[0]] = max(s.Values[series[0]], v)
				continue
			case roleQueued:
				s.Queued += v
			case roleRunning:
				s.Running += v
			case roleValue:
			}
			s.Values[series[0]] += v
		}
	}
	return s, len(s.Values) > 0
}

func schedulerOf(m *dto.Metric) string {
	var id strings.Builder
	for _, l := range m.GetLabel() {
		if name := l.GetName(); name == "dp_rank" || name != "priority" && !strings.HasSuffix(name, "_rank") {
			id.WriteString(name + "=" + l.GetValue() + ",")
		}
	}
	return id.String()
}

func label(m *dto.Metric, name string) string {
	for _, l := range m.GetLabel() {
		if l.GetName() == name {
			return l.GetValue()
		}
	}
	return ""
}

func valueOf(m *dto.Metric) float64 { return finite(m.GetUntyped().GetValue()) }

// finite turns what cannot be a size or a count into 0. JSON has no NaN.
func finite(v float64) float64 {
	if math.IsNaN(v) || v < 0 || v > 1e18 {
		return 0
	}
	return v
}

// scrapeTargets are the given pages, or else the server's own. One shard is enough to read that.
func (c *client) scrapeTargets() []*url.URL {
	switch {
	case c.ScrapeEvery < 0:
		return nil
	case len(c.metrics) == 0 && c.hasMetrics && c.Shard == 0:
		return []*url.URL{below(c.base, "/metrics")}
	default:
		return c.metrics
	}
}

// watchMetrics samples u until ctx ends, and returns a warning if that mostly failed.
func (c *client) watchMetrics(ctx context.Context, u *url.URL, start time.Time, keep func(record.Sample)) []record.Warning {
	tick := time.NewTicker(c.ScrapeEvery)
	defer tick.Stop()
	var tries, failures int
	var problem string
	for ctx.Err() == nil {
		page, err := c.scrape(ctx, u)
		if ctx.Err() != nil {
			break
		}
		tries++
		switch s, known := sampleOf(page); {
		case err != nil:
			failures, problem = failures+1, rootCause(err)
		case !known:
			failures, problem = failures+1, "no metric of SGLang, vLLM, llama.cpp or TGI"
		default:
			s.At, s.Source = time.Since(start), public(u)
			keep(s)
		}
		select {
		case <-ctx.Done():
		case <-tick.C:
		}
	}
	if failures*10 <= tries {
		return nil
	}
	return []record.Warning{warning("scrape_failed", "%d of %d scrapes of %s failed (%s); the timings are not affected",
		failures, tries, public(u), c.clean(problem))}
}
