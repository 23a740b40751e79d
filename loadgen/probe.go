package loadgen

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/model/record"
)

const (
	engineSGLang   = "sglang"
	engineVLLM     = "vllm"
	engineLlamaCpp = "llama.cpp"
	modeColocated  = "colocated"
)

// facts are what was learnt about a server before loading it.
type facts struct {
	server   record.Server
	warnings []record.Warning

	models        []string
	inputTokens   int // the longest prompt it takes, where that is below the context
	hasMetrics    bool
	reportsCache  bool // a reply without a count of cached tokens had none
	overhead      int  // tokens that the template adds
	tokensPerWord float64
}

func (f *facts) warn(code, format string, args ...any) {
	f.warnings = append(f.warnings, warning(code, format, args...))
}

func warning(code, format string, args ...any) record.Warning {
	return record.Warning{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Probe asks a server about itself, and generates nothing. Only chosen fields
// are kept, because a server's account of its settings may hold secrets.
func Probe(ctx context.Context, cfg Config) (record.Server, []record.Warning, error) {
	c, err := newClient(cfg)
	if err != nil {
		return record.Server{}, nil, err
	}
	defer c.transport.CloseIdleConnections()
	err = c.probe(ctx)
	return c.server, c.warnings, err
}

func (c *client) probe(ctx context.Context) error {
	status, models, err := c.get(ctx, below(c.base, "/v1/models"))
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case status == 0:
		return c.unreachable(err)
	case status == http.StatusOK:
		c.readModels(gjson.Parse(models))
	}
	if c.server.Engine == "" || c.server.Engine == engineSGLang {
		c.probeSGLang(ctx)
	}
	if c.server.Engine == "" || c.server.Engine == engineLlamaCpp {
		c.readLlamaCpp(c.page(ctx, "/props"))
	}
	c.probeMetrics(ctx)
	if c.server.Engine == engineVLLM {
		c.server.Version = c.page(ctx, "/version").Get("version").Str
	}

	c.Model = cmp.Or(c.Model, c.server.Model)
	c.server.Model = c.Model
	s := &c.server
	for _, text := range []*string{&s.Version, &s.Model, &s.Mode, &s.SchedulePolicy, &s.KVDtype, &s.HiCacheWritePolicy} {
		*text = c.clean(*text)
	}
	if s.MaxQueuedRequests > 0 && s.Mode != modeColocated {
		c.warn(warnLimitIgnored, "the server has --max-queued-requests %d, which SGLang ignores in %s mode; limit requests at the router",
			s.MaxQueuedRequests, s.Mode)
	}
	if c.form, err = newForm(c.Config); err != nil {
		return err
	}
	return ctx.Err()
}

// page returns a JSON page, or nothing: few servers have them all.
func (c *client) page(ctx context.Context, path string) gjson.Result {
	status, body, err := c.get(ctx, below(c.base, path))
	if err != nil || status != http.StatusOK {
		return gjson.Result{}
	}
	return gjson.Parse(body)
}

func size(v gjson.Result) int { return max(count(v), 0) }

func (c *client) readModels(page gjson.Result) {
	list := page.Get("data").Array()
	for _, m := range list {
		c.models = append(c.models, m.Get("id").Str)
	}
	if len(list) == 0 {
		return
	}
	chosen := max(slices.Index(c.models, c.Model), 0)
	if c.Model == "" && len(list) > 1 {
		c.warn("several_models", "the server has %d models, and the first, %s, was loaded; choose with --model", len(list), c.clean(c.models[0]))
	}
	m := list[chosen]
	c.server.Model = c.models[chosen]
	c.server.ContextTokens = cmp.Or(size(m.Get("max_model_len")), size(m.Get("meta.n_ctx")), size(m.Get("context_window")))
	c.server.Engine = map[string]string{"sglang": engineSGLang, "vllm": engineVLLM, "llamacpp": engineLlamaCpp}[m.Get("owned_by").Str]
}

func (c *client) probeSGLang(ctx context.Context) {
	info := c.page(ctx, "/server_info")
	if !info.IsObject() {
		info = c.page(ctx, "/get_server_info")
	}
	// A router either describes itself or relays one worker's answer.
	if c.server.Engine == "" && info.IsObject() {
		c.server.Router = info.Get("router_manager").Bool() || c.page(ctx, "/workers").Get("workers").IsArray()
	}
	if c.server.Router {
		c.server.Engine = engineSGLang
	}
	if worker := info.Get("prefill.0"); worker.IsObject() {
		info = worker
	}
	if slices.ContainsFunc([]string{"chunked_prefill_size", "max_total_num_tokens", "disaggregation_mode", "max_queued_requests"},
		func(key string) bool { return info.Get(key).Exists() }) {
		c.readSGLang(info.Map())
	}
}

func (c *client) readSGLang(info map[string]gjson.Result) {
	s := &c.server
	s.Engine, s.Version = engineSGLang, info["version"].Str
	s.Model = cmp.Or(s.Model, info["served_model_name"].Str)
	if s.Mode = info["disaggregation_mode"].Str; s.Mode == "" || s.Mode == "null" {
		s.Mode = modeColocated
	}
	s.SchedulePolicy, s.KVDtype = info["schedule_policy"].Str, info["kv_cache_dtype"].Str
	s.TP, s.DP, s.DPAttention = size(info["tp_size"]), size(info["dp_size"]), info["enable_dp_attention"].Bool()
	s.ChunkTokens, s.PageTokens = size(info["chunked_prefill_size"]), size(info["page_size"])
	s.MaxQueuedRequests, s.DeviceTokens = size(info["max_queued_requests"]), size(info["max_total_num_tokens"])

	// The flag is for all data-parallel ranks; the scheduler's own figure is for one.
	running := size(info["max_running_requests"])
	if s.DPAttention {
		running /= max(s.DP, 1)
	}
	s.MaxRunningRequests = cmp.Or(size(info["internal_states"].Get("0.effective_max_running_requests_per_dp")), running)
	s.ContextTokens = cmp.Or(s.ContextTokens, size(info["context_length"]), size(info["max_req_len"]), size(info["max_req_input_len"]))
	c.inputTokens = size(info["max_req_input_len"])
	if off := info["disable_overlap_schedule"]; off.IsBool() {
		s.Overlap = new(!off.Bool())
	}
	if s.HiCache = info["enable_hierarchical_cache"].Bool(); s.HiCache {
		s.HiCacheWritePolicy = info["hicache_write_policy"].Str
		if s.HiCacheSizeGB = finite(info["hicache_size"].Num); s.HiCacheSizeGB == 0 { // a size overrides the ratio
			s.HiCacheRatio = finite(info["hicache_ratio"].Num)
		}
	}
	c.reportsCache = info["enable_cache_report"].Bool()
}

func (c *client) readLlamaCpp(props gjson.Result) {
	if slots := size(props.Get("total_slots")); slots > 0 {
		s := &c.server
		s.Engine, s.Version, s.MaxRunningRequests = engineLlamaCpp, props.Get("build_info").Str, slots
		s.ContextTokens = cmp.Or(size(props.Get("default_generation_settings.n_ctx")), s.ContextTokens)
	}
}

// probeMetrics reads the sizes that servers tell only to Prometheus.
func (c *client) probeMetrics(ctx context.Context) {
	families, err := c.scrape(ctx, below(c.base, "/metrics"))
	if err != nil {
		return
	}
	_, c.hasMetrics = sampleOf(families)
	s := &c.server
	if host := families["sglang:hicache_host_total_tokens"].GetMetric(); len(host) > 0 {
		s.HostTokens = int(min(valueOf(host[0]), 1<<40))
	}
	if families["vllm:num_requests_waiting"] != nil {
		s.Engine = cmp.Or(s.Engine, engineVLLM)
	}
	if caches := families["vllm:cache_config_info"].GetMetric(); len(caches) > 0 {
		number := func(name string) int {
			n, _ := strconv.ParseInt(label(caches[0], name), 10, 32) // "None" means unknown
			return int(max(n, 0))
		}
		s.Engine, s.DP, s.PageTokens = engineVLLM, len(caches), number("block_size")
		s.DeviceTokens = cmp.Or(number("kv_cache_size_tokens"), number("num_gpu_blocks")*s.PageTokens)
		s.KVDtype = strings.ToLower(label(caches[0], "cache_dtype"))
	}
}
