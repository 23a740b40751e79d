package mock

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/engine"
)

const metricHelp = "Simulated by Spillway, and summed over all ranks."

// ttftBuckets double from 10 ms to 11 minutes.
var ttftBuckets = prometheus.ExponentialBuckets(0.01, 2, 17)

// metrics serves /metrics under the engine's own names.
type metrics struct {
	server  *Server
	handler http.Handler

	mu    sync.Mutex
	ended map[servers.Quantity]int64 // counts of the requests that have ended
}

func newMetrics(s *Server) *metrics {
	m := &metrics{server: s, ended: map[servers.Quantity]int64{}}
	registry := prometheus.NewRegistry()
	var labelled prometheus.Registerer = registry
	if name := s.dialect.MetricOf(servers.TTFT); name != "" { // the engines that have it also name the model
		labelled = prometheus.WrapRegistererWith(prometheus.Labels{"model_name": labelValue(s.config.Model)}, registry)
		ttft := prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: metricHelp, Buckets: ttftBuckets})
		labelled.MustRegister(ttft)
		s.clock.answered = ttft
	}
	labelled.MustRegister(m)
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
	return m
}

// labelValue writes a value as Python would, and as the Prometheus client accepts it.
func labelValue(v any) string {
	if v == nil {
		return "None"
	}
	return strings.ToValidUTF8(fmt.Sprint(v), "?")
}

// count takes note of a request that is over. If it has not ended, its client has gone.
func (m *metrics) count(r *request, p progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case !p.ended:
		m.ended[servers.Aborted]++
	case p.rejected == engine.InFlightFull:
		m.ended[servers.InFlightRejected]++
	case p.rejected == engine.BacklogFull:
		m.ended[servers.BacklogRejected]++
	case p.rejected == 0:
		m.ended[servers.Finished]++
		m.ended[servers.PromptTokens] += int64(r.prompt.tokens)
	}
}

// measure gives each quantity that the mock can show.
func (m *metrics) measure() map[servers.Quantity]float64 {
	load, e := m.server.clock.load(), &m.server.config.Engine
	now := map[servers.Quantity]float64{
		servers.Waiting:         float64(load.Waiting),
		servers.Reserving:       float64(load.Reserving),
		servers.NotStarted:      float64(load.Waiting + load.Reserving),
		servers.Transferring:    float64(load.Transferring),
		servers.Running:         float64(load.Running),
		servers.UsedTokens:      float64(load.UsedTokens),
		servers.KVUsage:         0,
		servers.ComputedTokens:  float64(load.PrefillTokens),
		servers.CachedTokens:    float64(load.CachedTokens),
		servers.LookedUpTokens:  float64(load.PrefillTokens + load.CachedTokens),
		servers.DeviceHitTokens: float64(load.CachedTokens - load.HostHitTokens),
		servers.HostHitTokens:   float64(load.HostHitTokens),
		servers.DecodedTokens:   float64(load.DecodedTokens),
		servers.Retractions:     float64(load.Retractions),
	}
	if e.DeviceTokens > 0 {
		pools := max(e.Replicas, 1)*m.server.ranks()*e.DeviceTokens + e.DecodeRanks*e.DecodeTokens
		now[servers.KVUsage] = float64(load.UsedTokens) / float64(pools)
	}
	if e.HostTokens > 0 {
		now[servers.HostUsedTokens] = float64(load.HostTokens)
		now[servers.HostTotalTokens] = float64(e.HostTokens)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, q := range []servers.Quantity{
		servers.Finished, servers.Aborted, servers.PromptTokens, servers.InFlightRejected, servers.BacklogRejected,
	} {
		now[q] = float64(m.ended[q])
	}
	return now
}

// Describe says nothing, which lets Collect choose its series.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

// Collect gives each of the dialect's metrics whose quantity the mock can show.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	now := m.measure()
	for name, metric := range m.server.dialect.Metrics {
		if value, known := now[metric.Shows]; known && (value > 0 || !metric.OnceUsed) {
			out <- series(name, value, nil)
		}
		for label, quantity := range metric.By {
			if value, known := now[quantity]; known {
				out <- series(name, value, prometheus.Labels{metric.Label: label})
			}
		}
		if metric.Role == servers.RoleInfo {
			m.collectInfo(name, out)
		}
	}
}

func (m *metrics) collectInfo(name string, out chan<- prometheus.Metric) {
	s := m.server
	for rank := range s.ranks() {
		labels := prometheus.Labels{}
		for label, value := range s.fill(s.dialect.Replies.InfoLabels, object{"rank": rank}) {
			labels[label] = labelValue(value)
		}
		out <- series(name, 1, labels)
	}
}

func series(name string, value float64, labels prometheus.Labels) prometheus.Metric {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return prometheus.MustNewConstMetric(prometheus.NewDesc(name, metricHelp, nil, labels), kind, value)
}
