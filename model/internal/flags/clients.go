package flags

import (
	"cmp"
	"fmt"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/lever"
)

// clientSteps says what the senders of single streams must do, since no flag of a server can tell streams apart.
func (c Change) clientSteps() (steps []string) {
	for i := range c.Scenario.Streams {
		stream := &c.Scenario.Streams[i]
		was, tenant := lever.TenantOf(c.Given, stream.Name), lever.TenantOf(c.Advised, stream.Name)
		if c.ranksAnew() {
			priority := cmp.Or(tenant.Priority, stream.Priority)
			if lever.Engine(c.Advised).Wire.LowPriorityFirst {
				priority = -priority
			}
			steps = append(steps, fmt.Sprintf(`Send "priority": %d in each request of %s.`, priority, stream.Name))
		}
		recapped := tenant.MaxConcurrentRequests != was.MaxConcurrentRequests || tenant.QueueTimeout != was.QueueTimeout
		if recapped && tenant.MaxConcurrentRequests > 0 {
			steps = append(steps, describeTenantCap(tenant))
		}
		switch {
		case tenant.Replicas == was.Replicas:
		case tenant.Replicas > 0:
			steps = append(steps, fmt.Sprintf(
				"Send %s to replicas of its own, %s of them, through a router of their own.",
				stream.Name, units.Count(tenant.Replicas)))
		default:
			steps = append(steps, fmt.Sprintf("Send %s to the shared replicas.", stream.Name))
		}
	}
	return steps
}

func (c Change) ranksAnew() bool {
	reranked := c.Given.PriorityScheduling != c.Advised.PriorityScheduling
	for _, tenant := range c.Advised.Tenants {
		reranked = reranked || tenant.Priority != lever.TenantOf(c.Given, tenant.Stream).Priority
	}
	return reranked && c.Advised.PriorityScheduling
}

func describeTenantCap(t deploy.Tenant) string {
	step := fmt.Sprintf("Cap the requests of %s in flight at %s, and let the others wait in its client or gateway",
		t.Stream, units.Count(t.MaxConcurrentRequests))
	if t.QueueTimeout > 0 {
		step += " for up to " + units.Duration(t.QueueTimeout)
	}
	return step + "."
}

// priorityOverrides name streams by their place, since a name may hold a dot.
func (c Change) priorityOverrides() (sets []string) {
	for i := range c.Scenario.Streams {
		if priority := lever.TenantOf(c.Advised, c.Scenario.Streams[i].Name).Priority; priority != 0 {
			sets = append(sets, fmt.Sprintf("streams.%d.priority=%d", i, priority))
		}
	}
	return sets
}
