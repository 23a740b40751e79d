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
	// By default a sync may add upPods or double the replicas, whichever is more, and may remove any number.
	upPods = 4
)

// Rule is what a ScaledObject sets.
type Rule struct {
	Target     float64 // of the metric, for each replica
	Min, Max   int
	DownWindow time.Duration
}

// Controller holds what the autoscaler remembers.
type Controller struct {
	Rule
	recommendations []recommendation
}

type recommendation struct {
	at       time.Duration
	replicas int
}

// Sync is called once each SyncPeriod, and returns the replicas that there are to be. Current counts those that still
// start too, and metric is the total over them.
func (c *Controller) Sync(now time.Duration, current int, metric float64) int {
	if c.recommendations == nil {
		c.recommendations = []recommendation{{now, current}}
	}
	desired := current
	if c.Min <= current && current <= c.Max {
		desired = min(c.stabilise(now, current, c.recommend(current, metric)), max(current+upPods, 2*current))
	}
	return min(max(desired, c.Min), c.Max)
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
	expired := func(r recommendation) bool { return r.at <= now-c.DownWindow }
	c.recommendations = append(slices.DeleteFunc(c.recommendations, expired), recommendation{now, recommended})
	highest := slices.MaxFunc(c.recommendations, func(a, b recommendation) int { return a.replicas - b.replicas })
	return min(max(current, recommended), highest.replicas)
}
