// Package flags writes advice as its servers take it. Each value is read from the deployment that was simulated, and
// spelled by the server's profile, so what is printed cannot differ from what was predicted.
package flags

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/scenarios"
)

// Change is the advice for a deployment.
type Change struct {
	Scenario       *scenarios.Scenario
	Given, Advised *deploy.Deployment
	// TierSteps is the size of the advised host tier, if that is new.
	Tier      hosttier.Tier
	TierSteps int
}

// WithVariedTier gives a change that advises no size the one that its deployment has, if that needs a flag: it was
// varied, or it is stated for all ranks together and their number has changed.
func (c Change) WithVariedTier() Change {
	resized := c.Advised.HiCache != c.Given.HiCache || c.Advised.TP != c.Given.TP && !c.Tier.Rules.PerRank
	if tokens, _ := c.Advised.HostTokens(); c.TierSteps == 0 && resized && tokens > 0 {
		c.TierSteps = c.Tier.StepsNear(tokens)
	}
	return c
}

// Flags are command-line arguments, one list entry each.
type Flags struct {
	Server []string `json:"server"`
	Router []string `json:"router"`
	// Remove names flags in use that must be dropped from the server's command line.
	Remove []string `json:"remove"`
	// Nginx holds configuration lines, for servers that have no limit of their own.
	Nginx []string `json:"nginx"`
	// RouterName says whose flags Router holds, and RemoveRouter which of those in use it must drop.
	RouterName   string   `json:"router_name,omitempty"`
	RemoveRouter []string `json:"remove_router,omitempty"`
	// Env holds the server's environment variables as NAME=VALUE, and RemoveEnv the names of those to unset.
	Env       []string `json:"env"`
	RemoveEnv []string `json:"remove_env,omitempty"`
	// Decode is for the decode servers in PD mode, where Server and Env are for the prefill servers.
	Decode []string `json:"decode,omitempty"`
	// Clients says in words what the senders of single streams must do. Run holds the overrides with which a load
	// test sends the advised priorities.
	Clients []string `json:"clients,omitempty"`
	Run     []string `json:"run,omitempty"`
	// InUse tells a flag that must be changed from one that must be added.
	InUse InUse `json:"-"`
}

// Lines are the edits that make a change.
type Lines struct {
	Flags
	// Recent are the server's settings that some release lacks, if the deployment does not say which it runs.
	Recent []Recent
}

// Recent is a flag or a variable, and the release that brought it.
type Recent struct{ Name, Since string }

// setting is a deployment key, and its value as a profile spells it.
type setting struct {
	key   string
	value any
}

func (s setting) isZero() bool { return reflect.ValueOf(s.value).IsZero() }

func ofEngine(d *deploy.Deployment) []setting {
	return []setting{
		{"tp", d.TP},
		{"dp", d.DP},
		{"kv.dtype", d.KV.Dtype},
		{lever.QueuedRequests, d.MaxQueuedRequests},
		{lever.QueuedTokens, d.MaxQueuedTokens},
		{lever.WaitingTimeout, d.WaitingTimeout},
		{lever.Slots, d.MaxRunningRequests},
		{lever.Chunk, d.Prefill.ChunkTokens},
		{lever.MixedChunk, d.MixedChunk},
		{lever.SchedulePolicy, d.SchedulePolicy},
		{lever.Priorities, d.PriorityScheduling},
	}
}

// ofRouter is in the order in which the flags are printed.
func ofRouter(d *deploy.Deployment) []setting {
	r := d.Router
	return []setting{
		{lever.RouterPolicy, r.Policy},
		{lever.RouterCap, r.MaxConcurrentRequests},
		{lever.RouterRefill, r.RefillPerS},
		{lever.RouterQueue, r.QueueSize},
		{lever.RouterQueueTimeout, r.QueueTimeout},
		{lever.PrefillCap, r.PrefillMaxInflight},
		{lever.PrefillQueue, r.PrefillQueueSize},
		{lever.PrefillQueueTimeout, r.PrefillQueueTimeout},
		{lever.RouterAttempts, r.Attempts},
		{lever.RouterNoBreaker, r.NoBreaker},
	}
}

// statedZeros lists, for a cap, the keys that must be printed with it even if they are 0. A router has queues by
// default.
var statedZeros = map[string][]string{
	lever.RouterCap:  {lever.RouterRefill, lever.RouterQueue},
	lever.PrefillCap: {lever.PrefillQueue},
}

// difference gives the settings that are new, and the keys of those that have gone.
func difference(before, after []setting) (set []setting, gone []string) {
	var stated []string
	for i, s := range after {
		if !s.isZero() && groupChanged(before, after, s.key) {
			stated = append(stated, statedZeros[s.key]...)
		}
		switch {
		case slices.Contains(stated, s.key), s != before[i] && !s.isZero():
			set = append(set, s)
		case s != before[i]:
			gone = append(gone, s.key)
		}
	}
	return set, gone
}

// groupChanged reports whether a cap, or what goes with it, differs.
func groupChanged(before, after []setting, key string) bool {
	for i, s := range after {
		if s != before[i] && (s.key == key || slices.Contains(statedZeros[key], s.key)) {
			return true
		}
	}
	return false
}

// Write gives the lines that make the change.
func Write(c Change) Lines {
	d, engine := c.Advised, lever.Engine(c.Advised)
	set, gone := difference(ofEngine(c.Given), ofEngine(d))
	if c.TierSteps > 0 {
		key, value := c.Tier.Setting(c.TierSteps)
		set = append(set, setting{key, value})
	}
	server := edit(engine, set, gone, attentionRanks(d))
	lines := Lines{Flags: Flags{
		Server: server.Add, Remove: append(server.Remove, c.droppedTier()...), Env: server.Env, RemoveEnv: server.Unset,
		Decode: c.decode(), Clients: c.clientSteps(), Run: c.priorityOverrides(), InUse: c.inUse(),
	}}
	if d.EngineVersion == "" {
		lines.Recent = recent(engine, set)
	}
	c.writeFront(&lines.Flags)
	c.writeRoles(&lines.Flags)
	return lines
}

func (c Change) decode() []string {
	was, is := c.Given, c.Advised
	var set []setting
	if tp := cmp.Or(is.Decode.TP, is.TP); is.Mode == deploy.PD && tp != cmp.Or(was.Decode.TP, was.TP) {
		set = append(set, setting{"tp", tp})
	}
	if slots := is.Decode.MaxRunningRequests; slots > 0 && slots != was.Decode.MaxRunningRequests {
		set = append(set, setting{lever.Slots, slots})
	}
	attentionRanks := 0
	if cfg, _ := is.EngineConfig(); cfg.DecodeLockStep {
		attentionRanks = cfg.DecodeDP
	}
	return edit(lever.Engine(is), set, nil, attentionRanks).Add
}

// writeRoles adds what turns PD mode on or off.
func (c Change) writeRoles(f *Flags) {
	wasPD, isPD := c.Given.Mode == deploy.PD, c.Advised.Mode == deploy.PD
	prefill, decode := lever.Engine(c.Advised).PDRoles()
	switch {
	case wasPD == isPD:
	case prefill == nil:
		f.Clients = append(f.Clients, "Change between colocated and PD mode as the engine's own guide says.")
	case isPD:
		router := lever.Router(c.Advised)
		f.Server, f.Decode = slices.Concat(prefill, f.Server), slices.Concat(decode, f.Decode)
		f.Router, f.RouterName = slices.Concat(router.PDSwitch(), f.Router), Release(router)
	default:
		f.Remove = append(f.Remove, prefill[0])
		f.RemoveRouter = append(f.RemoveRouter, lever.Router(c.Given).PDSwitch()...)
	}
}

// writeFront adds the lines of the router or the proxy.
func (c Change) writeFront(f *Flags) {
	d, router := c.Advised, lever.Router(c.Advised)
	was, is := &c.Given.Router, &d.Router
	f.Nginx = []string{}
	if is.MaxConcurrentRequests > 0 && is.MaxConcurrentRequests != was.MaxConcurrentRequests {
		f.Nginx = append(f.Nginx, router.CapLines(is.MaxConcurrentRequests)...)
	}
	if line := router.Routing.PolicyConfig[is.Policy]; line != "" && is.Policy != was.Policy {
		f.Nginx = append(f.Nginx, line)
	}
	// Where we only assumed a proxy, offer a router that could stand in its place.
	if len(f.Nginx) > 0 && is.Kind == "" {
		router, d = lever.HardCapRouter(), d.Clone()
		d.Router.Attempts = 1
	}
	set, gone := difference(ofRouter(c.Given), ofRouter(d))
	e := edit(router, set, gone, 0)
	if f.Router, f.RemoveRouter = e.Add, e.Remove; len(e.Add) > 0 {
		f.RouterName = Release(router)
	}
}

// droppedTier names the flags of a present tier that the advice ends, and does not overwrite.
func (c Change) droppedTier() []string {
	engine, present := lever.Engine(c.Given), c.Given.HiCache
	hasFlags := c.Tier.Asked() || present.SizeGB+present.Ratio > 0 // the tier may be that of a variant without one
	if !hasFlags || present == c.Advised.HiCache {
		return nil
	}
	var inUse []string
	if present.SizeGB > 0 || !engine.Takes(hosttier.RatioKey) {
		inUse = append(inUse, hosttier.SizeKey)
	}
	if present.Ratio > 0 {
		inUse = append(inUse, hosttier.RatioKey)
	}
	if c.TierSteps == 0 {
		return slices.Concat(engine.Settings[hosttier.SizeKey].Before, edit(engine, nil, inUse, 0).Remove)
	}
	overwritten, _ := c.Tier.Setting(c.TierSteps)
	return edit(engine, nil, slices.DeleteFunc(inUse, func(key string) bool { return key == overwritten }), 0).Remove
}

// Release names a profile as people do, such as "smg 1.13".
func Release(p *servers.Profile) string {
	return strings.TrimSpace(p.Title + " " + strings.TrimSuffix(p.Release, ".0"))
}

// edit spells those of the settings that the server takes.
func edit(server *servers.Profile, set []setting, gone []string, attentionRanks int) servers.Edit {
	e := servers.Edit{Add: []string{}, Remove: []string{}, Env: []string{}, Unset: []string{}}
	for _, s := range set {
		spelling, _ := server.Spell(s.key, s.value, attentionRanks)
		e.Add, e.Env = append(e.Add, spelling.Args...), append(e.Env, spelling.Env...)
	}
	for _, key := range gone {
		switch s := server.Settings[key]; {
		case s.Flag != "":
			e.Remove = append(e.Remove, s.Flag)
		case s.Env != "":
			e.Unset = append(e.Unset, s.Env)
		}
	}
	return e
}

func recent(server *servers.Profile, settings []setting) (names []Recent) {
	for _, s := range settings {
		if since := server.Since(s.key); since != "" && server.Takes(s.key) {
			names = append(names, Recent{server.NameOf(s.key), since})
		}
	}
	return names
}
