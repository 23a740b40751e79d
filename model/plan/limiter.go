package plan

import (
	"cmp"
	"math"
	"time"

	"github.com/spillway-llm/spillway/model"
)

// limiter is a setting that bounds admission, named by its deployment key.
type limiter string

const (
	queuedRequests limiter = "max_queued_requests"
	queuedTokens   limiter = "max_queued_tokens"
	routerCap      limiter = "router.max_concurrent_requests"
)

// smgRetryAfter is the wait that the advised router asks of the clients it rejects.
const smgRetryAfter = 2 * time.Second

// limiterOf picks the request limit that the deployment really enforces.
func limiterOf(d *model.Deployment) limiter {
	if engine := d.Scheduler(); d.Mode != model.PD && (engine == model.SGLang || engine == model.VLLM) {
		return queuedRequests
	}
	return routerCap
}

// hasTokenLimit reports whether the deployment also takes a limit in tokens.
func hasTokenLimit(d *model.Deployment) bool {
	return d.Scheduler() == model.VLLM && d.Mode != model.PD
}

func (l limiter) get(d *model.Deployment) int {
	switch l {
	case queuedTokens:
		return d.MaxQueuedTokens
	case routerCap:
		return d.Router.MaxConcurrentRequests
	default:
		return d.MaxQueuedRequests
	}
}

// with returns a copy of d with the limit set to n; 0 lifts it.
func (l limiter) with(d *model.Deployment, n int) *model.Deployment {
	c := *d
	switch l {
	case queuedTokens:
		c.MaxQueuedTokens = n
	case routerCap:
		c.Router = model.Router{Policy: d.Router.Policy, RetryAfter: d.Router.RetryAfter, MaxConcurrentRequests: n}
		if n > 0 && d.Scheduler() == model.SGLang {
			c.Router.RetryAfter = cmp.Or(d.Router.RetryAfter, smgRetryAfter)
		}
	default:
		c.MaxQueuedRequests = n
	}
	return &c
}

// copies is how many separate queues each get the whole limit.
func (l limiter) copies(d *model.Deployment) int {
	switch {
	case l == routerCap:
		return 1
	case d.Scheduler() == model.VLLM:
		return replicas(d)
	default:
		return schedulers(d)
	}
}

// grain is the step in which the limit is advised, and requests how many
// requests one such step stands for.
func (l limiter) grain(m mix) (step int, requests float64) {
	if l != queuedTokens {
		return 1, 1
	}
	step = int(math.Pow(10, max(0, math.Floor(math.Log10(m.promptTokens))-1)))
	return step, float64(step) / m.promptTokens
}

// unlimited returns a copy of d that sheds nothing.
func unlimited(d *model.Deployment) *model.Deployment {
	c := routerCap.with(d, 0)
	c.MaxQueuedRequests, c.MaxQueuedTokens, c.WaitingTimeout = 0, 0, 0
	return c
}

func replicas(d *model.Deployment) int { return max(1, d.Replicas) }

// schedulers counts the DP ranks of all replicas. Each has its own queue and cache.
func schedulers(d *model.Deployment) int { return replicas(d) * max(1, d.DP) }

// ranks counts the GPUs of one server. Each pins its own host pool.
func ranks(d *model.Deployment) int {
	if d.DPAttention {
		return max(1, d.TP, d.DP)
	}
	return max(1, d.TP) * max(1, d.DP)
}
