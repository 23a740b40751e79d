package lever

import (
	"slices"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
)

// Admits reports whether a key of some Changes is one by which a deployment sheds.
func Admits(key string) bool { return slices.Contains(admission, key) }

// Limited returns a copy of d with the present limits, in proportion to its replicas.
func (p *Panel) Limited(d *deploy.Deployment) *deploy.Deployment {
	limits := evaluate.Resized(p.Present, max(1, d.Replicas))
	c := p.Lift(d)
	for _, key := range admission {
		c = copied(c, limits, key)
	}
	return c
}

// Apart lists the streams that could have replicas of their own: those that may wait longer than the most urgent, or
// that rank below it.
func (p *Panel) Apart() (streams []string) {
	priorities := map[string]int{}
	for i := range p.Scenario.Streams {
		priorities[p.Scenario.Streams[i].Name] = p.Scenario.Streams[i].Priority
	}
	names := p.byPatience()
	first := names[len(names)-1]
	for _, name := range names {
		if p.patience(name) == p.patience(first) && priorities[name] > priorities[first] {
			first = name
		}
	}
	for _, name := range names {
		if p.patience(name) != p.patience(first) || priorities[name] != priorities[first] {
			streams = append(streams, name)
		}
	}
	return streams[:min(len(streams), mostCapped)]
}

// SetPool gives a stream of d so many replicas of its own.
func SetPool(d *deploy.Deployment, stream string, replicas int) {
	editTenant(d, stream, func(t *deploy.Tenant) { t.Replicas = replicas })
}
