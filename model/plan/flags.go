package plan

import (
	"fmt"
	"strconv"

	"github.com/spillway-llm/spillway/model"
)

func (f *findings) flags() Flags {
	d := f.given
	flags := Flags{Server: []string{}, Router: []string{}, Remove: f.obsoleteFlags(), Nginx: []string{}}
	limit := strconv.Itoa(f.requests.limit)
	switch {
	case f.requests.limit == 0:
	case hasTokenLimit(d):
		flags.Server = []string{"--max-num-queued-reqs", limit, "--max-num-queued-tokens", strconv.Itoa(f.tokens.limit)}
	case limiterOf(d) == queuedRequests:
		flags.Server = []string{"--max-queued-requests", limit}
	default:
		// A rate of 0 stops the bucket from refilling past the cap, on builds that need telling.
		flags.Router = []string{
			"--max-concurrent-requests", limit, "--rate-limit-tokens-per-second", "0", "--queue-size", "0", "--disable-retries",
		}
		if d.Scheduler() != model.SGLang {
			flags.Nginx = []string{
				"limit_conn_zone $server_port zone=llm:1m;  # in the http block",
				"limit_conn llm " + limit + ";  # in the location that proxies to the server",
				"limit_conn_status 429;",
				"proxy_buffering off;",
			}
		}
	}
	if f.cache.steps > 0 {
		flags.Server = append(flags.Server, f.tier.flags(f.cache.steps)...)
	}
	return flags
}

// obsoleteFlags names the server flags in use that the advice does not overwrite but must go.
func (f *findings) obsoleteFlags() []string {
	d, remove := f.given, []string{}
	_, cached := f.tier.current()
	switch d.Scheduler() {
	case model.SGLang:
		if d.Mode == model.PD && d.MaxQueuedRequests > 0 {
			remove = append(remove, "--max-queued-requests")
		}
		off := cached && f.cache.steps == 0
		if off {
			remove = append(remove, "--enable-hierarchical-cache")
		}
		if d.HiCache.SizeGB > 0 && (off || f.tier.sizing == byRatio) {
			remove = append(remove, "--hicache-size")
		}
		if d.HiCache.Ratio > 0 && (off || f.tier.sizing == byGB) {
			remove = append(remove, "--hicache-ratio")
		}
	case model.VLLM:
		if cached && f.cache.steps == 0 {
			remove = append(remove, "--kv-offloading-size")
		}
	}
	return remove
}

// sets lists the keys in which the advised deployment differs from the given one.
func (f *findings) sets() []string {
	from, to, sets := f.given, f.deployment, []string{}
	for _, key := range []struct {
		name     string
		from, to any
	}{
		{string(queuedRequests), from.MaxQueuedRequests, to.MaxQueuedRequests},
		{string(queuedTokens), from.MaxQueuedTokens, to.MaxQueuedTokens},
		{string(routerCap), from.Router.MaxConcurrentRequests, to.Router.MaxConcurrentRequests},
		{"router.refill_per_s", from.Router.RefillPerS, to.Router.RefillPerS},
		{"router.queue_size", from.Router.QueueSize, to.Router.QueueSize},
		{"router.queue_timeout", from.Router.QueueTimeout, to.Router.QueueTimeout},
		{"router.retry_after", from.Router.RetryAfter, to.Router.RetryAfter},
		{"hicache.size_gb", from.HiCache.SizeGB, to.HiCache.SizeGB},
		{"hicache.ratio", from.HiCache.Ratio, to.HiCache.Ratio},
		{"hicache.tokens", from.HiCache.Tokens, to.HiCache.Tokens},
	} {
		if key.from != key.to {
			sets = append(sets, fmt.Sprintf("%s=%v", key.name, key.to))
		}
	}
	return sets
}
