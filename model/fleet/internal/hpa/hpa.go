// Package hpa follows the rules of Kubernetes' Horizontal Pod Autoscaler for one external metric with a target of type
// AverageValue, which is what KEDA's Prometheus scaler makes. They are those of pkg/controller/podautoscaler in
// Kubernetes 1.37.
package hpa

import (
	"math"
	"slices"
	"time"
)

const (
	// SyncPeriod is how often the controller looks at the metric.
	SyncPeriod = 15 * time.Second
	// DefaultDownWindow is the stabilisation window for scaling down. That for scaling up is 0.
	DefaultDownWindow = 5 * time.Minute

	// tolerance is how far the metric may be from its target before anything changes.
	tolerance = 0.1
	// By default a period may add upPods or double the replicas, whichever is more, and may remove any number.
	policyPeriod = 15 * time.Second
	upPods       = 4
)

// Rule is what a ScaledObject sets.
type Rule struct {
	Target     float64 // of the metric, for each replica
	Min, Max   int
	DownWindow time.Duration
}

// Controller holds what the autoscaler remembers. Its times must not fall.
type Controller struct {
	Rule
	recommendations []event
	changes         []event
}

type event struct {
	at       time.Duration
	replicas int
}

// Sync returns the replicas that there are to be. Current counts those that still start too, and metric is the total.
func (c *Controller) Sync(now time.Duration, current int, metric float64) int {
	if c.recommendations == nil {
		c.recommendations = []event{{now, current}}
	}
	desired := min(max(current, c.Min), c.Max)
	if desired == current {
		desired = c.limit(now, current, c.stabilise(now, current, c.recommend(current, metric)))
	}
	if desired != current {
		c.changes = append(c.changes, event{now, desired - current})
	}
	return desired
}

// recommend works in thousandths, as the API carries no finer quantity.
func (c *Controller) recommend(current int, metric float64) int {
	usage, target := math.Trunc(metric*1000), math.Trunc(c.Target*1000)
	if ratio := usage / (target * float64(current)); 1-tolerance <= ratio && ratio <= 1+tolerance {
		return current
	}
	return int(min(math.Ceil(usage/target), math.MaxInt32))
}

// stabilise scales down only to the highest recommendation of the window.
func (c *Controller) stabilise(now time.Duration, current, recommended int) int {
	c.recommendations = append(since(c.recommendations, now-c.DownWindow), event{now, recommended})
	highest := slices.MaxFunc(c.recommendations, func(a, b event) int { return a.replicas - b.replicas })
	return min(max(current, recommended), highest.replicas)
}

func (c *Controller) limit(now time.Duration, current, desired int) int {
	c.changes = since(c.changes, now-policyPeriod)
	atStart := current
	for _, change := range c.changes {
		atStart -= change.replicas
	}
	return max(min(desired, max(atStart+upPods, 2*atStart, current), c.Max), c.Min)
}

// since drops the events up to a time.
func since(events []event, cutoff time.Duration) []event {
	return slices.DeleteFunc(events, func(e event) bool { return e.at <= cutoff })
}
