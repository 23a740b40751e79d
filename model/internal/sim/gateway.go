package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// tenant is one stream at the gateway. The gateway is here and not in the engine, which cannot tell streams apart.
type tenant struct {
	deploy.Tenant
	pool     *engine.Engine
	inFlight int
	queue    []deadline // in order of arrival, with the time at which each has waited too long
}

// tenantsOf has an entry for each stream, or is nil if d treats all alike.
func tenantsOf(s *scenarios.Scenario, d *deploy.Deployment) []tenant {
	if len(d.Tenants) == 0 {
		return nil
	}
	tenants := make([]tenant, len(s.Streams))
	for _, t := range d.Tenants {
		if i := streamOf(s, t); i >= 0 {
			tenants[i].Tenant = t
		}
	}
	return tenants
}

func streamOf(s *scenarios.Scenario, t deploy.Tenant) int {
	return slices.IndexFunc(s.Streams, func(stream scenarios.Stream) bool { return stream.Name == t.Stream })
}

func absentTenants(s *scenarios.Scenario, d *deploy.Deployment) (w []record.Warning) {
	for _, t := range d.Tenants {
		if streamOf(s, t) < 0 {
			w = append(w, warn.LimitIgnored.Newf(
				"the scenario has no stream %s, so its entry in tenants does nothing: check the name",
				units.Quote(t.Stream)))
		}
	}
	return w
}

// pass reports whether f may go on at once. Otherwise it waits.
func (t *tenant) pass(now time.Duration, f *flight) bool {
	f.Priority = cmp.Or(t.Priority, f.Priority)
	if t.MaxConcurrentRequests == 0 {
		return true
	}
	if t.inFlight < t.MaxConcurrentRequests {
		t.takePlace(f)
		return true
	}
	expires := never
	if t.QueueTimeout > 0 {
		expires = now + t.QueueTimeout
	}
	f.held = true
	t.queue = append(t.queue, deadline{expires, f, f.seq})
	return false
}

func (t *tenant) takePlace(f *flight) {
	f.held, f.tenant = false, t
	t.inFlight++
}

func (f *flight) freePlace() {
	if f.tenant != nil {
		f.tenant.inFlight--
		f.tenant = nil
	}
}

// first is the request that has waited longest, if any still waits.
func (t *tenant) first() (deadline, bool) {
	for ; len(t.queue) > 0; t.queue = t.queue[1:] {
		if d := t.queue[0]; d.pending() && d.flight.held {
			return d, true
		}
	}
	return deadline{}, false
}

func (s *simulation) nextGatewayTimeout() time.Duration {
	next := never
	for i := range s.tenants {
		if d, waits := s.tenants[i].first(); waits {
			next = min(next, d.at)
		}
	}
	return next
}

// serveGateway passes on those for whom there is now a place, and rejects those who have waited too long. It runs
// between events, since the engine takes no request while it reports one.
func (s *simulation) serveGateway(now time.Duration) {
	for i := range s.tenants {
		t := &s.tenants[i]
		for d, waits := t.first(); waits; d, waits = t.first() {
			if t.inFlight < t.MaxConcurrentRequests {
				t.takePlace(d.flight)
				t.pool.Submit(now, &d.flight.Request)
				continue
			}
			if d.at > now {
				break
			}
			s.finish(d.flight, now, record.Rejected, engine.RouterTimeout)
			s.leaveGateway(now, d.flight)
		}
	}
}

// leaveGateway ends a flight that never reached the engine.
func (s *simulation) leaveGateway(now time.Duration, f *flight) {
	f.held = false
	s.spare = append(s.spare, f)
	s.recovery.leave(now)
}
