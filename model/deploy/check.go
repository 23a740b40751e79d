package deploy

import (
	"fmt"

	"github.com/spillway-llm/spillway/internal/servers"
)

// maxRanks bounds the simulated server.
const maxRanks = 4096

// Check reports each rule between keys that d breaks.
func (d *Deployment) Check(problem func(path, msg string)) {
	d.checkShape(problem)
	d.checkGPU(problem)
	d.checkServers(problem)
	d.checkScaling(problem)
	d.checkTenants(problem)
	if d.Host.MemoryGB > 0 && d.Host.ReserveGB > d.Host.MemoryGB {
		problem("host.reserve_gb", "is more than host.memory_gb: lower it")
	}
	if chunkKnown := d.Prefill.ChunkTokens > 0 || d.GPU != ""; chunkKnown && d.KV.PageTokens > d.ChunkTokens() {
		problem("kv.page_tokens", "is more than prefill.chunk_tokens: a pass must hold a page")
	}
	if d.Prefill.TokensPerS > 0 && d.Prefill.TokensPerS < 1 {
		problem("prefill.tokens_per_s", "is below 1: give tokens a second, such as 3300")
	}
}

func (d *Deployment) checkShape(problem func(path, msg string)) {
	prefill, decode := d.prefillSide(), d.decodeSide()
	prefill.replicas += d.tenantReplicas()
	if ranks := max(prefill.ranks(), decode.ranks()); ranks > maxRanks {
		problem("replicas", fmt.Sprintf("replicas x dp is %d, above the limit of %d: "+
			"model a share of the fleet with a share of the load", ranks, maxRanks))
	}
	switch {
	case !prefill.splitsEvenly():
		problem("dp", fmt.Sprintf("with dp_attention it must divide tp (%d)", prefill.tp))
	case !decode.splitsEvenly():
		problem("decode.dp", fmt.Sprintf("with dp_attention, %d must divide the decode side's tp (%d): "+
			"set decode.tp, decode.dp or decode.dp_attention", decode.dp, decode.tp))
	}
}

func (d *Deployment) checkServers(problem func(path, msg string)) {
	if err := servers.CheckVersion(d.EngineVersion); d.EngineVersion != "" && err != nil {
		problem("engine_version", err.Error())
	}
	if err := servers.CheckVersion(d.Router.Version); d.Router.Version != "" && err != nil {
		problem("router.version", err.Error())
	}
	if d.Router.Attempts > 1 && len(d.routing().Retries.Statuses) == 0 {
		problem("router.attempts", "only a router that retries takes this: set router.kind to one, such as smg")
	}
	if d.MaxQueuedTokens > 0 && !d.profile().Newest().Limits.Tokens {
		problem("max_queued_tokens", "only vLLM has this limit: set engine to vllm, or use max_queued_requests")
	}
}

func (d *Deployment) checkScaling(problem func(path, msg string)) {
	prefill, decode := d.prefillSide(), d.decodeSide()
	// Every replica that has ever run stays in memory.
	made := prefill.ranks() + decode.ranks()
	for i, step := range d.Scaling {
		path := fmt.Sprintf("scaling.%d", i)
		made += prefill.resize(step.Replicas) + decode.resize(step.DecodeReplicas)
		switch {
		case step.Replicas == 0 && step.DecodeReplicas == 0:
			problem(path, "changes nothing: give replicas or decode_replicas")
		case step.DecodeReplicas > 0 && d.Mode != PD:
			problem(path+".decode_replicas", "only pd mode has decode servers: use replicas")
		case i > 0 && step.At < d.Scaling[i-1].At:
			problem(path+".at", "is before the step above it: list the steps in order of time")
		case made > maxStartedRanks:
			problem(path, fmt.Sprintf("the steps start over %d ranks in all: "+
				"model a share of the fleet, or a shorter run", maxStartedRanks))
			return
		}
	}
}

func (d *Deployment) checkTenants(problem func(path, msg string)) {
	seen := map[string]bool{}
	for i, tenant := range d.Tenants {
		path := fmt.Sprintf("tenants.%d", i)
		switch {
		case tenant.Stream == "":
			problem(path, "names no stream: give stream")
		case seen[tenant.Stream]:
			problem(path+".stream", "is listed twice: join the two entries")
		case tenant.Replicas > 0 && d.Mode == PD:
			problem(path+".replicas", "a stream has servers of its own only in colocated mode: leave it out")
		case tenant.QueueTimeout > 0 && tenant.MaxConcurrentRequests == 0:
			problem(path+".queue_timeout", "nothing waits without a cap: give max_concurrent_requests")
		}
		seen[tenant.Stream] = true
	}
}

// maxStartedRanks lets the largest fleet be replaced several times over.
const maxStartedRanks = 16 * maxRanks
