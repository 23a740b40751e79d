package gate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/warn"
)

// checkWorkload reports whether the runs may be compared, and warns of what else sets them apart.
func (r *Result) checkWorkload(run, base subject, allowDifferent bool) bool {
	named := run.Fingerprint != "" && base.Fingerprint != ""
	var difference string
	switch {
	case !named:
		difference = trafficDifference(run, base)
	case run.Fingerprint != base.Fingerprint:
		difference = scenarioDifference(run.Scenario, base.Scenario)
	}

	name := strings.Replace(base.checkName(), "baseline", "same_workload", 1)
	c := Check{Group: Evidence, Name: name, Passed: difference == "" || allowDifferent}
	switch {
	case !c.Passed:
		c.Message = "the " + base.role + " is of a different scenario (" + difference + "): " +
			"record it again with this one, or pass --allow-different"
	case difference != "":
		c.Message = "different workloads are compared, as asked"
		r.warn(warn.DifferentScenarios.Newf(
			"the baseline is of a different scenario (%s), so a change need not be the server's", difference))
	case named:
		c.Message = "the run and the baseline have the same workload"
	default:
		c.Message = "the run and the baseline have like sizes and rates"
		r.warn(warn.WorkloadUnverified.Newf(
			"an imported run names no scenario, so only sizes and rates show that the workloads match"))
	}
	r.add(c)
	if c.Passed {
		r.warnIfDiffers(warn.DifferentKind, "kind", string(run.Kind), string(base.Kind))
		r.warnIfDiffers(warn.DifferentModel, "model", run.Server.Model, base.Server.Model)
		r.warnIfDiffers(warn.DifferentAPI, "api", run.API, base.API)
	}
	return c.Passed
}

func (r *Result) warnIfDiffers(code warn.Code, fact, now, before string) {
	if known := now != "" && before != ""; known && now != before {
		r.warn(code.Newf("the run's %s is %s and the baseline's is %s, which may explain a change", fact, now, before))
	}
}

// scenarioDifference names the first keys in which two scenarios differ.
func scenarioDifference(a, b json.RawMessage) string {
	const named = 3
	var x, y any
	if json.Unmarshal(a, &x) != nil || json.Unmarshal(b, &y) != nil {
		return "its fingerprint differs"
	}
	keys := differingKeys("", x, y)
	if len(keys) == 0 {
		return "its recorded requests differ"
	}
	if len(keys) > named {
		keys = append(keys[:named], "more")
	}
	return "it differs in " + strings.Join(keys, ", ")
}

// differingKeys lists the paths at which two JSON values differ, apart from those that leave the workload as it is.
func differingKeys(path string, a, b any) (keys []string) {
	mayDiffer := path == ".name" || path == ".seed" || strings.HasSuffix(path, ".slo")
	if mayDiffer || reflect.DeepEqual(a, b) {
		return nil
	}
	x, y := children(a), children(b)
	if x == nil || y == nil {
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

const (
	// alike is the factor within which the figures of two unnamed workloads must agree, beyond their noise. It is
	// loose because the comparisons allow for a somewhat heavier load, and a refusal stops a build.
	alike = 1.15
	// Taking equal workloads for different ones is a false alarm too, and gets a small part of their budget: this
	// risk for a length, and about as much, in standard deviations, for the rate.
	lengthRisk     = falseAlarms / 10
	rateDeviations = 3
)

func areAlike(now, before, logNoise float64) bool {
	farApart := math.Abs(math.Log(now/before)) > math.Log(alike)+logNoise
	return !farApart // so that a figure that is unknown, and NaN, sets no runs apart
}

// trafficDifference compares what was sent, for runs that name no scenario. It is empty if that was alike.
func trafficDifference(run, base subject) string {
	if run.Concurrency != base.Concurrency {
		return fmt.Sprintf("its concurrency is %d, not %d", base.Concurrency, run.Concurrency)
	}
	p := newPair(run.all, base.all)
	difference := cmp.Or(p.lengthDifference("prompts", promptLength), p.lengthDifference("replies", replyLength))
	if hasOwnRate := run.Concurrency == 0 && run.timed() && base.timed(); difference == "" && hasOwnRate {
		return p.rateDifference()
	}
	return difference
}

func (p pair) lengthDifference(what string, length sample) string {
	now := p.run.samples(p.blocks, length).Ratio()
	before := p.base.samples(p.blocks, length).Ratio()
	if areAlike(now.Observed(), before.Observed(), now.LogOver(before).Margin(lengthRisk)) {
		return ""
	}
	return fmt.Sprintf("its %s average %.0f tokens, not %.0f", what, before.Observed(), now.Observed())
}

// rateDifference takes the arrivals to be random. A rate from n of them then has a relative variance of 1/n.
func (p pair) rateDifference() string {
	// The spans of two bursts may differ by any factor and mean nothing, so none counts as under a second.
	rate := func(a attempts) float64 { return float64(a.len()) / max(a.span(), 1) }
	noise := rateDeviations * math.Sqrt(1/float64(p.run.len())+1/float64(p.base.len()))
	if areAlike(rate(p.run), rate(p.base), noise) {
		return ""
	}
	return fmt.Sprintf("it sends %.3g requests a second, not %.3g", rate(p.base), rate(p.run))
}
