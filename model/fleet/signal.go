package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/lever"
)

// signal is something that an autoscaler can follow: a total over the fleet.
type signal struct {
	name, label string
	metrics     []string // that add up to it
	read        func(engine.Census) float64
}

// signalsOf lists those that the engine of d reports. The first, if there are any, is the queue.
func signalsOf(d *deploy.Deployment) []signal {
	p := lever.Engine(d)
	waiting := cmp.Or(p.MetricOf(servers.Waiting), p.MetricOf(servers.NotStarted))
	tokens := signal{
		"tokens_in_flight", "tokens in flight", []string{p.MetricOf(servers.UsedTokens)},
		func(c engine.Census) float64 { return float64(c.UsedTokens) },
	}
	// The two differ only in their unit. A share still suits a server whose pool has changed.
	if pool := float64(d.KV.DeviceTokens); pool > 0 {
		tokens = signal{
			"kv_usage", "KV use", []string{p.MetricOf(servers.KVUsage)},
			func(c engine.Census) float64 { return float64(c.UsedTokens) / pool },
		}
	}
	return slices.DeleteFunc([]signal{
		{
			"waiting_requests", "waiting requests", []string{waiting},
			func(c engine.Census) float64 { return float64(c.Waiting) },
		},
		{
			"requests_in_flight", "requests in flight", []string{p.MetricOf(servers.Running), waiting},
			func(c engine.Census) float64 { return float64(c.Running + c.Waiting) },
		},
		tokens,
	}, func(s signal) bool { return slices.Contains(s.metrics, "") })
}

var labelName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)

func checkAutoscale(d *deploy.Deployment, match map[string]string) error {
	for label := range match {
		if !labelName.MatchString(label) {
			return fmt.Errorf("--match: %s is not the name of a label", units.Quote(label))
		}
	}
	if len(signalsOf(d)) == 0 {
		return fmt.Errorf("the engine %s has no metrics that we know to scale on: set engine, or leave out --autoscale",
			d.Scheduler())
	}
	return nil
}

// query is the signal in PromQL, as a mean over a window, for the series with those labels.
func (s signal) query(watched servers.Monitoring, match map[string]string, window time.Duration) string {
	labels := map[string]string{}
	for _, label := range watched.Splits {
		labels[label] = ""
	}
	maps.Copy(labels, match)
	var matchers, totals []string
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		matchers = append(matchers, label+"="+strconv.Quote(labels[label]))
	}
	for _, series := range s.metrics {
		if len(matchers) > 0 {
			series += "{" + strings.Join(matchers, ",") + "}"
		}
		if len(watched.Repeats) > 0 {
			series = fmt.Sprintf("max without (%s) (%s)", strings.Join(watched.Repeats, ", "), series)
		}
		totals = append(totals, "sum("+series+")")
	}
	return fmt.Sprintf("avg_over_time((%s)[%.0fs:%.0fs])",
		strings.Join(totals, " + "), window.Seconds(), scrapeEvery.Seconds())
}
