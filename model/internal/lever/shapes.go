package lever

import (
	"cmp"
	"slices"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
)

const (
	// FixedSlots is the scheduler trait under which slots divide the KV pool, so that more of them shorten a prompt.
	FixedSlots  = "fixed_slots"
	mixedPasses = "mixed_passes"

	// CacheAware, LeastLoaded and roundRobin are values of router.policy, and longestPrefix one of schedule_policy.
	CacheAware    = "cache_aware"
	LeastLoaded   = "least_loaded"
	roundRobin    = "round_robin"
	longestPrefix = "lpm"

	// Chunks stay between these. A smaller one leaves a GPU idle in ways that a linear cost does not show, and a
	// larger one may take memory that the server lacks.
	smallestChunk = 1024
	largestChunk  = 8192

	// Fewer slots are tried in slotSteps steps of slotStride each, which reach an eleventh of those in use.
	slotSteps  = 6
	slotStride = 1.5

	// SomeReuse is the hit rate from which the order of requests, and their routes, can matter to the cache.
	SomeReuse = 0.05
)

// Shape is a lever that changes how admitted requests are served.
type Shape struct {
	// Options lists the other settings of the lever, each as a copy of d. Full is d in overload.
	Options func(d *deploy.Deployment, full *evaluate.Stress) []*deploy.Deployment
	// Retunes says that the limits which suit d say little about those that suit an option.
	Retunes bool
	// LastResort says that it needs a gateway or new code in a client, and is only for what flags cannot do.
	LastResort bool
}

// Shapes lists the levers in the order in which they are tried: first those that can gain most. Reuse is the hit
// rate of a cache without end.
func (p *Panel) Shapes(reuse float64) []Shape {
	shapes := []Shape{
		{Options: func(d *deploy.Deployment, _ *evaluate.Stress) []*deploy.Deployment { return p.Routes(d) }},
		{Options: p.priorities, Retunes: true},
		{Options: p.slots, Retunes: true},
		{Options: p.mixedChunks},
		{Options: p.chunks},
	}
	if reuse >= SomeReuse || 1-p.NewTokens/p.PromptTokens >= SomeReuse {
		shapes = append(shapes, Shape{Options: p.schedulePolicies})
	}
	return append(shapes, Shape{Options: p.tenantCaps, Retunes: true, LastResort: true})
}

func isFitted(d *deploy.Deployment) bool { return d.Fit.Quality != "" }

// each returns a copy of d for each value.
func each[T any](
	p *Panel, d *deploy.Deployment, values []T, set func(*deploy.Deployment, T),
) (options []*deploy.Deployment) {
	for _, value := range values {
		options = append(options, p.Edit(d, func(c *deploy.Deployment) { set(c, value) }))
	}
	return options
}

// Routes lists d with each routing policy but the present one.
func (p *Panel) Routes(d *deploy.Deployment) []*deploy.Deployment {
	if d.Replicas <= 1 {
		return nil
	}
	present := PolicyOf(p.Present)
	policies := []string{LeastLoaded, CacheAware, roundRobin, "power_of_two"}
	policies = slices.DeleteFunc(policies, func(policy string) bool {
		return policy == present || !p.routerFor(policy).HasPolicy(policy)
	})
	return each(p, d, policies, func(c *deploy.Deployment, policy string) { c.Router.Policy = policy })
}

// PolicyOf is the policy that the router of d follows, by default too.
func PolicyOf(d *deploy.Deployment) string {
	if d.Router.Kind == "" {
		return cmp.Or(d.Router.Policy, roundRobin)
	}
	return cmp.Or(d.Router.Policy, Router(d).Routing.DefaultPolicy)
}

// routerFor is the router that is to follow a policy. If the deployment names none, it may be another than the usual.
func (p *Panel) routerFor(policy string) *servers.Profile {
	router := Router(p.Present)
	if p.Present.Router.Kind == "" && !router.HasPolicy(policy) {
		return HardCapRouter()
	}
	return router
}

// SlotLimit is the running slots of the ranks that decode.
func (p *Panel) SlotLimit(d *deploy.Deployment) Limit {
	key, field := Slots, func(d *deploy.Deployment) *int { return &d.MaxRunningRequests }
	if d.Mode == deploy.PD {
		key, field = DecodeSlots, func(d *deploy.Deployment) *int { return &d.Decode.MaxRunningRequests }
	}
	l := budget{Panel: p}.count(key, 0, 1, field)
	l.Most = p.mostSlots(d)
	return l
}

// SlotsOf is the slots that a decoding rank of d has, by default too. It is 0 if they are unknown.
func SlotsOf(d *deploy.Deployment) int {
	cfg, _ := d.EngineConfig()
	if d.Mode == deploy.PD {
		return cfg.DecodeMaxRunning
	}
	return cfg.MaxRunning
}

// mostSlots allows more slots than the server has only where we know what a larger batch costs and that it fits. A
// fit has seen no batch beyond the slots that it found.
func (p *Panel) mostSlots(d *deploy.Deployment) float64 {
	const mostGrowth = 4
	most := d.ChunkTokens() // vLLM does not start with more slots than a pass has tokens
	present := SlotsOf(p.Present)
	switch {
	case present == 0:
	case hasBatchCost(d) && d.KV.DeviceTokens > 0 && !isFitted(d) && !Engine(d).HasTrait(FixedSlots):
		most = min(most, mostGrowth*present)
	default:
		most = present
	}
	return float64(max(most, present))
}

func (p *Panel) slots(d *deploy.Deployment, full *evaluate.Stress) []*deploy.Deployment {
	if !Engine(d).Takes(Slots) || !HasDecodeCost(d) {
		return nil
	}
	l := p.SlotLimit(d)
	var counts []float64
	// Larger batches need fewer steps, which leaves time for prefill even where that is the bottleneck.
	if now := float64(SlotsOf(d)); full.SlotWait > max(full.KVWait, full.DecodeTime/2) && now < l.Most {
		counts = append(counts, min(2*now, l.Most), l.Most)
	}
	// Fewer slots speed up the replies of those that run, and spare them retractions.
	if p.Targets.OnDecode() || full.Retractions > 0 {
		n := min(float64(full.PeakRunning), l.Most)
		for range slotSteps {
			if n /= slotStride; n >= 1 {
				counts = append(counts, float64(int(n)))
			}
		}
	}
	return each(p, d, slices.Compact(counts), l.set)
}

func (p *Panel) mixedChunks(d *deploy.Deployment, _ *evaluate.Stress) []*deploy.Deployment {
	engine := Engine(d)
	isChoice := engine.Takes(MixedChunk) && !engine.HasTrait(mixedPasses) && d.Mode != deploy.PD
	// Some kinds of speculation refuse the flag, and a deployment does not say which it has.
	if !isChoice || !HasDecodeCost(d) || d.Speculation.AcceptLength > 0 || len(d.NotSimulated) > 0 {
		return nil
	}
	// A fit has seen only one kind of pass, and is off for the other by about what it would gain in throughput.
	if isFitted(d) && !p.Targets.OnDecode() {
		return nil
	}
	return each(p, d, []bool{!d.MixedChunk}, func(c *deploy.Deployment, on bool) { c.MixedChunk = on })
}

// chunks needs the fixed cost of a pass. Without it a smaller chunk would seem to be free.
func (p *Panel) chunks(d *deploy.Deployment, _ *evaluate.Stress) []*deploy.Deployment {
	if !Engine(d).Takes(Chunk) || d.Prefill.Overhead+d.Prefill.MinPass == 0 {
		return nil
	}
	now := p.Present.ChunkTokens()
	// Nearly all the tokens that a fit sees come in full chunks, so it can take some of their cost for that of
	// the pass. A larger chunk would then seem to save time that it does not.
	most := now
	if !isFitted(d) {
		most = max(now, largestChunk)
	}
	sizes := slices.DeleteFunc([]int{now / 2, now / 4, now / 8, now * 2}, func(size int) bool {
		// SGLang does not start unless a chunk is whole pages, nor vLLM with fewer tokens than slots.
		refused := size%max(1, d.KV.PageTokens) != 0 || size < d.MaxRunningRequests
		return refused || size < smallestChunk || size > most
	})
	return each(p, d, sizes, func(c *deploy.Deployment, size int) { c.Prefill.ChunkTokens = size })
}

// schedulePolicies never joins lpm with priorities, with which older releases do not start.
func (p *Panel) schedulePolicies(d *deploy.Deployment, _ *evaluate.Stress) []*deploy.Deployment {
	if !Engine(d).Takes(SchedulePolicy) || d.PriorityScheduling {
		return nil
	}
	other := longestPrefix
	if d.SchedulePolicy == longestPrefix {
		other = "fcfs"
	}
	return each(p, d, []string{other}, func(c *deploy.Deployment, policy string) { c.SchedulePolicy = policy })
}
