package lever

import (
	"cmp"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
)

// mostCapped bounds the streams for which a cap is tried.
const mostCapped = 3

// patience is the tightest target on a stream's wait, in seconds. It is infinite if there is none.
func (p *Panel) patience(stream string) float64 {
	return cmp.Or(p.Targets.Of(stream).Waits().Tightest(), math.Inf(1))
}

// byPatience lists the streams' names, the most patient first.
func (p *Panel) byPatience() []string {
	var names []string
	for i := range p.Scenario.Streams {
		names = append(names, p.Scenario.Streams[i].Name)
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(p.patience(b), p.patience(a)) })
	return names
}

// priorities also tries a small chunk. An urgent request still waits for the passes under way, so the two often pay
// only together.
func (p *Panel) priorities(d *deploy.Deployment, full *evaluate.Stress) []*deploy.Deployment {
	options := p.prioritized(d)
	for _, option := range options {
		if smaller := p.chunks(option, full); len(smaller) > 0 {
			options = append(options, slices.MinFunc(smaller, func(a, b *deploy.Deployment) int {
				return cmp.Compare(a.ChunkTokens(), b.ChunkTokens())
			}))
		}
	}
	return options
}

// prioritized turns on the priorities that the streams carry. If they carry none, it ranks them by their targets.
func (p *Panel) prioritized(d *deploy.Deployment) []*deploy.Deployment {
	engine := Engine(d)
	lostOnTheWay := d.Router.Kind != "" && len(Router(d).Wire.DropsPriorityOn) > 0
	if !engine.Takes(Priorities) || !engine.Wire.Priority || d.Mode == deploy.PD || lostOnTheWay {
		return nil
	}
	turnOn := func(c *deploy.Deployment) {
		c.PriorityScheduling = true
		if !p.Present.PriorityScheduling && c.SchedulePolicy == longestPrefix {
			c.SchedulePolicy = "fcfs" // older releases do not start with both
		}
	}
	ranked := func(t deploy.Tenant) bool { return t.Priority != 0 }
	if p.Scenario.Prioritized() || slices.ContainsFunc(p.Present.Tenants, ranked) {
		return []*deploy.Deployment{p.Edit(d, turnOn)}
	}
	streams := p.byPatience()
	if p.patience(streams[0]) == p.patience(streams[len(streams)-1]) {
		return nil
	}
	// A step of 1 orders the queue. One above the engine's threshold also lets a waiter take a running request's slot.
	steps := []int{1}
	if threshold := cmp.Or(d.PriorityThreshold, engine.Defaults.PriorityThreshold); threshold > 0 {
		steps = append(steps, 2*threshold)
	}
	return each(p, d, steps, func(c *deploy.Deployment, step int) {
		turnOn(c)
		priority := 0
		for i, stream := range streams {
			if i > 0 && p.patience(stream) < p.patience(streams[i-1]) {
				priority += step
			}
			editTenant(c, stream, func(t *deploy.Tenant) { t.Priority = priority })
		}
	})
}

// tenantCaps holds back one patient stream in a gateway, so that a burst of it leaves room for the others.
func (p *Panel) tenantCaps(d *deploy.Deployment, _ *evaluate.Stress) (options []*deploy.Deployment) {
	streams := p.byPatience()
	least := p.patience(streams[len(streams)-1])
	streams = slices.DeleteFunc(streams, func(stream string) bool { return p.patience(stream) == least })
	perRank := []int{1, 2, 4, 8, 16}
	for _, stream := range streams[:min(len(streams), mostCapped)] {
		options = append(options, each(p, d, perRank, func(c *deploy.Deployment, n int) {
			editTenant(c, stream, func(t *deploy.Tenant) {
				t.MaxConcurrentRequests, t.QueueTimeout = n*d.Ranks(), 0
				if patience := p.patience(stream); !math.IsInf(patience, 1) {
					t.QueueTimeout = duration(math.Ceil(LikelyWait * patience))
				}
			})
		})...)
	}
	return options
}

// TenantOf is the entry of d for a stream, which may be empty.
func TenantOf(d *deploy.Deployment, stream string) deploy.Tenant {
	if i := slices.IndexFunc(d.Tenants, func(t deploy.Tenant) bool { return t.Stream == stream }); i >= 0 {
		return d.Tenants[i]
	}
	return deploy.Tenant{Stream: stream}
}

// editTenant changes a stream's entry. It keeps none that says nothing, so that equal settings compare as equal.
func editTenant(d *deploy.Deployment, stream string, change func(*deploy.Tenant)) {
	tenant := TenantOf(d, stream)
	before := tenant
	change(&tenant)
	i := slices.Index(d.Tenants, before)
	switch {
	case tenant == before:
	case i < 0:
		d.Tenants = append(d.Tenants, tenant)
	case tenant != deploy.Tenant{Stream: stream}:
		d.Tenants[i] = tenant
	case len(d.Tenants) == 1:
		d.Tenants = nil
	default:
		d.Tenants = slices.Delete(d.Tenants, i, i+1)
	}
}

func copyTenants(to, from *deploy.Deployment, copyOne func(to *deploy.Tenant, from deploy.Tenant)) {
	for _, named := range slices.Concat(to.Tenants, from.Tenants) {
		editTenant(to, named.Stream, func(t *deploy.Tenant) { copyOne(t, TenantOf(from, named.Stream)) })
	}
}

func copyPriorities(to, from *deploy.Deployment) {
	to.PriorityScheduling = from.PriorityScheduling
	copyTenants(to, from, func(t *deploy.Tenant, was deploy.Tenant) { t.Priority = was.Priority })
}

func copyTenantCaps(to, from *deploy.Deployment) {
	copyTenants(to, from, func(t *deploy.Tenant, was deploy.Tenant) {
		t.MaxConcurrentRequests, t.QueueTimeout = was.MaxConcurrentRequests, was.QueueTimeout
	})
}
