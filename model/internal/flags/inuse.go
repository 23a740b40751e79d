package flags

import (
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/internal/lever"
)

// InUse is the given deployment, spelled as the lists of [Flags] are.
type InUse struct{ Server, Env, Decode, Router, Nginx []string }

func (c Change) inUse() (u InUse) {
	d, blank := c.Given, &deploy.Deployment{}
	set, _ := difference(ofEngine(blank), ofEngine(d))
	for _, tier := range []setting{{hosttier.SizeKey, d.HiCache.SizeGB}, {hosttier.RatioKey, d.HiCache.Ratio}} {
		if !tier.isZero() {
			set = append(set, tier)
		}
	}
	server := edit(lever.Engine(d), set, nil, attentionRanks(d))
	u.Server, u.Env = server.Add, server.Env
	if d.Mode == deploy.PD {
		u.Decode = Change{Given: blank, Advised: d}.decode()
	}
	if d.Router.Kind == c.Advised.Router.Kind { // or else another router takes its place
		set, _ = difference(ofRouter(blank), ofRouter(d))
		u.Router = edit(lever.Router(d), set, nil, 0).Add
		if limit := d.Router.MaxConcurrentRequests; limit > 0 {
			u.Nginx = lever.Router(d).CapLines(limit)
		}
	}
	return u
}

func attentionRanks(d *deploy.Deployment) int {
	if d.DPAttention {
		return d.DP
	}
	return 0
}
