package plan

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/choose"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/record"
)

const unset = "unset"

// describeChanges says of each change what it is, and what leaving it out would lose.
func (f *findings) describeChanges() []Change {
	changes := []Change{}
	for _, key := range f.winner.Changes {
		changes = append(changes, Change{
			Key: key, From: f.describeSetting(key, f.Present), To: f.describeSetting(key, f.winner.Deployment),
			Buys: f.buys(key), Costs: f.costs(key),
		})
	}
	return changes
}

func (f *findings) buys(key string) string {
	with, without := f.winner, f.Of(f.Undo(f.winner.Deployment, key))
	var gains []string
	gain := func(gained bool, format string, args ...any) {
		if gained {
			gains = append(gains, fmt.Sprintf(format, args...))
		}
	}
	rises := func(figure func(*choose.Candidate, choose.Effort) float64) (bool, string) {
		from, to := figure(without, ownDraws), figure(with, ownDraws)
		return to >= from+choose.GoodputNoise/2, units.Share(to) + ", not " + units.Share(from)
	}
	gain(f.Meets(with) && !f.Meets(without), "the SLO is met")
	higher, figures := rises((*choose.Candidate).Goodput)
	gain(higher, "goodput is %s", figures)
	higher, figures = rises((*choose.Candidate).OverloadGoodput)
	gain(higher, "goodput in overload is %s", figures)
	if len(gains) == 0 {
		higher, figures = rises((*choose.Candidate).MildGoodput)
		gain(higher, "goodput in a mild overload is %s", figures)
	}
	gain(f.keeps() && !without.Keeps(f.Full), "the targets hold in overload")
	gain(key == lever.HostCache, "%s less prefill", units.Share(f.cache.Saving))
	if len(gains) > 0 {
		return strings.Join(gains, "; ")
	}
	if with.Burst() >= choose.BurstNoise*without.Burst() && with.Burst() > 0 {
		return fmt.Sprintf("%.0f requests of a burst are served in time, not %.0f", with.Burst(), without.Burst())
	}
	if with.Stress().Lingering < without.Stress().Lingering-choose.LingeringNoise/2 {
		return "in overload, more of the rejections come at once"
	}
	return "more of the other draws meet the SLO, or are served in time"
}

// costs looks at memory, which is not simulated, and at the pace of replies, which goodput sees only if the SLO has a
// target on it.
func (f *findings) costs(key string) string {
	const noticeable = 1.2
	with, without := f.winner, f.Of(f.Undo(f.winner.Deployment, key))
	if with.ChunkTokens() > without.ChunkTokens() {
		return "a larger chunk takes GPU memory from the KV pool, and may not fit if you have fixed that pool's share"
	}
	slower := func(where string, with, without *record.Summary) string {
		if without.ITL.P50 == 0 || with.ITL.P50 < noticeable*without.ITL.P50 {
			return ""
		}
		return fmt.Sprintf("%sthe median time between tokens is %s, not %s",
			where, seconds(with.ITL.P50), seconds(without.ITL.P50))
	}
	return cmp.Or(
		slower("", &with.Own().Summary, &without.Own().Summary),
		slower("in overload ", &with.Stress().Summary, &without.Stress().Summary))
}

func (f *findings) describeSetting(key string, d *deploy.Deployment) string {
	switch key {
	case lever.QueuedRequests:
		return countOrUnset(d.MaxQueuedRequests)
	case lever.QueuedTokens:
		return countOrUnset(d.MaxQueuedTokens)
	case lever.WaitingTimeout:
		return durationOrUnset(d.WaitingTimeout)
	case lever.Slots, lever.DecodeSlots:
		return countOrUnset(lever.SlotsOf(d))
	case lever.Chunk:
		return units.Count(d.ChunkTokens())
	case lever.MixedChunk:
		return onOrOff(d.MixedChunk)
	case lever.SchedulePolicy:
		return cmp.Or(d.SchedulePolicy, "fcfs")
	case lever.Priorities:
		return onOrOff(d.PriorityScheduling)
	case lever.TenantCaps:
		return describeTenantCaps(d)
	case lever.HostCache:
		tokens, _ := d.HostTokens()
		return withUnit(tokens, "tokens")
	case lever.RouterPolicy:
		return lever.PolicyOf(d)
	default:
		return describeRouterLimits(&d.Router)
	}
}

func countOrUnset(n int) string { return strings.TrimSpace(withUnit(n, "")) }

func withUnit(n int, unit string) string {
	if n == 0 {
		return unset
	}
	return units.Count(n) + " " + unit
}

func durationOrUnset(d time.Duration) string {
	if d == 0 {
		return unset
	}
	return units.Duration(d)
}

func onOrOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

func describeTenantCaps(d *deploy.Deployment) string {
	var caps []string
	for _, t := range d.Tenants {
		if t.MaxConcurrentRequests > 0 {
			caps = append(caps, withUnit(t.MaxConcurrentRequests, "of "+t.Stream+" in flight"))
		}
	}
	return cmp.Or(strings.Join(caps, ", "), unset)
}

func describeRouterLimits(r *deploy.Router) string {
	var limits []string
	add := func(n int, unit string) {
		if n > 0 {
			limits = append(limits, withUnit(n, unit))
		}
	}
	add(r.MaxConcurrentRequests, "in flight")
	add(r.PrefillMaxInflight, "a prefill server")
	add(r.QueueSize+r.PrefillQueueSize, "queued")
	return cmp.Or(strings.Join(limits, ", "), unset)
}
