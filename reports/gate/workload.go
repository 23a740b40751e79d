package gate

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/model/record"
)

// alike is the factor within which the figures of two unnamed workloads must agree, beyond their noise.
const alike = 1.15

// checkWorkload reports whether the runs may be compared, and warns of what else sets them apart.
func (r *Result) checkWorkload(run *record.Run, all, base attempts, o Options) bool {
	c := Check{Group: Evidence, Name: "same_workload", Passed: true, Message: "the run and the baseline have the same workload"}
	var difference string
	switch b := o.Baseline; {
	case run.Fingerprint == "" || b.Fingerprint == "":
		if difference = trafficDifference(run, b, all, base); difference == "" {
			c.Message = "the run and the baseline have like sizes and rates"
			r.warn("workload_unverified", "an imported run names no scenario, so only sizes and rates show that the workloads match")
		}
	case run.Fingerprint != b.Fingerprint:
		difference = scenarioDifference(run.Scenario, b.Scenario)
	}
	switch {
	case difference == "":
	case o.AllowDifferent:
		c.Message = "different workloads are compared, as asked"
		r.warn("different_scenarios", "the baseline is of a different scenario (%s), so a change need not be the server's", difference)
	default:
		c.Passed = false
		c.Message = "the baseline is of a different scenario (" + difference + "): record it again with this one, or pass --allow-different"
	}
	r.Checks = append(r.Checks, c)
	for _, fact := range [][3]string{
		{"kind", string(run.Kind), string(o.Baseline.Kind)},
		{"model", run.Server.Model, o.Baseline.Server.Model},
		{"api", run.API, o.Baseline.API},
	} {
		if c.Passed && fact[1] != fact[2] && fact[1] != "" && fact[2] != "" {
			r.warn("different_"+fact[0], "the run's %s is %s and the baseline's is %s, which may explain a change", fact[0], fact[1], fact[2])
		}
	}
	return c.Passed
}

// scenarioDifference names the first keys in which two scenarios differ.
func scenarioDifference(a, b json.RawMessage) string {
	var x, y any
	if json.Unmarshal(a, &x) != nil || json.Unmarshal(b, &y) != nil {
		return "its fingerprint differs"
	}
	keys := differingKeys("", x, y)
	if len(keys) == 0 {
		return "its recorded requests differ"
	}
	if len(keys) > 3 {
		keys = append(keys[:3], "more")
	}
	return "it differs in " + strings.Join(keys, ", ")
}

func differingKeys(path string, a, b any) (keys []string) {
	x, y := children(a), children(b)
	switch {
	case path == ".name" || path == ".seed" || strings.HasSuffix(path, ".slo") || reflect.DeepEqual(a, b):
		return nil
	case x == nil || y == nil:
		return []string{strings.TrimPrefix(path, ".")}
	}
	both := maps.Clone(x)
	maps.Copy(both, y)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		keys = append(keys, differingKeys(path+"."+key, x[key], y[key])...)
	}
	return keys
}

// children returns a JSON object as it is and a list by index, or nil.
func children(v any) map[string]any {
	list, ok := v.([]any)
	if !ok {
		object, _ := v.(map[string]any)
		return object
	}
	items := map[string]any{}
	for i, item := range list {
		items[fmt.Sprint(i)] = item
	}
	return items
}

// trafficDifference compares what was sent, for runs that name no scenario.
func trafficDifference(run, baseline *record.Run, all, base attempts) string {
	if run.Concurrency != baseline.Concurrency {
		return fmt.Sprintf("its concurrency is %d, not %d", baseline.Concurrency, run.Concurrency)
	}
	blocks := min(all.blocks(), base.blocks())
	differs := func(of func(attempts) statistic) (before, now float64, far bool) {
		x, y := of(all), of(base)
		before, now = y.observed(blocks), x.observed(blocks)
		return before, now, math.Abs(math.Log(now/before)) > math.Log(alike)+x.log().minus(y.log()).margin(blocks, falseAlarms/10)
	}
	for _, size := range []struct {
		what   string
		length func(*record.Request) (num, den float64)
	}{{"prompts", promptLength}, {"replies", replyLength}} {
		if before, now, far := differs(func(a attempts) statistic { return a.ratio(blocks, size.length) }); far {
			return fmt.Sprintf("its %s average %.0f tokens, not %.0f", size.what, before, now)
		}
	}
	if run.Concurrency > 0 || run.Warned(record.WarnNoSendTimes) || baseline.Warned(record.WarnNoSendTimes) {
		return ""
	}
	// The spans of two bursts may differ by any factor, and mean nothing.
	span := func(a attempts) float64 { return (a[len(a)-1].Scheduled - a[0].Scheduled).Seconds() }
	rate := func(a attempts) float64 { return float64(len(a)) / max(span(a), 1) }
	noise := 3 * math.Sqrt(1/float64(len(all))+1/float64(len(base)))
	if math.Abs(math.Log(rate(all)/rate(base))) > math.Log(alike)+noise {
		return fmt.Sprintf("it sends %.3g requests a second, not %.3g", rate(base), rate(all))
	}
	return ""
}

// promptLength and replyLength make means over the attempts that have one, as a refused one may not.
func promptLength(r *record.Request) (num, den float64) {
	return float64(r.PromptTokens), float64(min(r.PromptTokens, 1))
}

func replyLength(r *record.Request) (num, den float64) {
	return float64(r.OutputTokens), float64(min(r.OutputTokens, 1))
}
