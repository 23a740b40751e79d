package deploy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// Warnings says if the costs of d are an estimate, and names the settings that the server
// ignores, and those that a simulation leaves out.
func (d *Deployment) Warnings() []record.Warning {
	warnings := d.estimateWarnings()
	for _, why := range d.ignoredLimits() {
		warnings = append(warnings, warn.LimitIgnored.Newf("%s", why))
	}
	if settings := d.notSimulated(); len(settings) > 0 {
		warnings = append(warnings, warn.SettingNotSimulated.Newf(
			"the simulation leaves out %s, so the server may behave otherwise: check it against a measured run",
			strings.Join(settings, "; ")))
	}
	return warnings
}

const omittedState = "the state of the model's Mamba or linear-attention layers, " +
	"which takes room in the caches beside its KV"

// SizeWarnings is for a result that uses [Deployment.KVSize] and simulates nothing.
func (d *Deployment) SizeWarnings() []record.Warning {
	if !d.omitsState() {
		return nil
	}
	return []record.Warning{warn.SettingNotSimulated.Newf(
		"the sizes leave out %s: set kv.bytes_per_token from the server's log", omittedState)}
}

func (d *Deployment) ignoredLimits() []string {
	p, pd := d.profile(), d.Mode == PD
	var ignored []string
	add := func(why, key, fix string) {
		ignored = append(ignored, fmt.Sprintf("%s, so %s does nothing here either: %s", why, key, fix))
	}
	const useRouter = "set router.max_concurrent_requests"
	if why := p.WhyNoQueueLimit(pd); why != "" && d.MaxQueuedRequests > 0 {
		add(why, "max_queued_requests", useRouter)
	}
	if d.MaxQueuedTokens > 0 && !p.Limits.Tokens {
		add(fmt.Sprintf("%s has no token limit before %s", p.Title, p.Since("max_queued_tokens")),
			"max_queued_tokens", useRouter)
	}
	if d.WaitingTimeout > 0 && d.ignoresWaitingTimeout() {
		add(fmt.Sprintf("%s %s has no waiting time-out in this mode", p.Title, d.EngineVersion),
			"waiting_timeout", "upgrade, or "+useRouter)
	}
	if d.Router.PrefillMaxInflight > 0 && !d.limitsPrefill() {
		add("the router limits prefills only if it has that flag and is in PD mode",
			"router.prefill_max_inflight", useRouter)
	}
	return ignored
}

func (d *Deployment) notSimulated() []string {
	p, settings := d.profile(), slices.Clone(d.NotSimulated)
	named := func(flag string) bool {
		return slices.ContainsFunc(settings, func(s string) bool { return strings.Contains(s, flag) })
	}
	if d.PP > 1 && !named(p.NameOf("pp")) {
		settings = append(settings, fmt.Sprintf("the %d pipeline stages (pp)", d.PP))
	}
	if d.PriorityScheduling && !p.Wire.Priority {
		settings = append(settings, fmt.Sprintf("priority_scheduling, which this release of %s lacks", p.Title))
	}
	if d.omitsState() {
		settings = append(settings, omittedState)
	}
	// With a GPU pool of unknown size nothing is evicted, so the tier would not matter.
	if d.hasDefaultHostTier() && d.KV.DeviceTokens > 0 {
		if _, err := d.KVSize(); err != nil {
			settings = append(settings, fmt.Sprintf(
				"the default %s of %s, whose size in tokens needs model or kv.bytes_per_token",
				p.HostCache.Title, p.Title))
		}
	}
	return settings
}
