package probe

import (
	"cmp"
	"slices"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// Facts are what a server says of itself.
type Facts struct {
	// Server is fit to store. Behind a prefill/decode router it describes the prefill side.
	Server   record.Server
	Warnings []record.Warning

	Model        string   // to name in requests; empty if there is none
	Models       []string // all that it lists
	InputTokens  int      // the longest prompt that it takes, where that is below the context
	ReportsCache bool     // a reply without a count of cached tokens had none
	HasMetrics   bool     // at MetricsPath

	showsPriorities bool // Server.PriorityScheduling is known, even if false
}

// IsPD reports whether prefill and decode run on different servers.
func IsPD(s record.Server) bool { return s.Mode == servers.Prefill || s.Mode == servers.Decode }

// Engine returns the profile of the engine's release, or the generic one if the engine is unknown.
func (f *Facts) Engine() *servers.Profile {
	return servers.Engine(cmp.Or(f.Server.Engine, servers.GenericEngine), f.Server.Version)
}

// ShedsByCutting reports whether the server may reject a stream by breaking it.
func (f *Facts) ShedsByCutting() bool {
	engine := f.Engine()
	hasLimit := f.Server.MaxQueuedRequests > 0 && engine.QueueLimit(IsPD(f.Server)) != servers.NoQueueLimit
	return hasLimit && engine.Wire.ShedsByCutting
}

// CheckPriorities warns unless the server is known to act on the priorities of requests sent to path.
func (f *Facts) CheckPriorities(path string) []record.Warning {
	engine := f.Engine()
	flag := engine.NameOf("priority_scheduling") // empty for an unknown engine
	router, hasRouter := servers.Find(f.Server.RouterKind, "")
	const lead = "the scenario's streams have priorities, but "

	var w record.Warning
	switch {
	case hasRouter && slices.Contains(router.Wire.DropsPriorityOn, path):
		w = warn.PriorityIgnored.Newf(lead+"%s drops them from requests to %s; use another --api", router.Title, path)
	case !engine.Wire.Priority:
		w = warn.PriorityIgnored.Newf(lead+"this release of %s has none, so it treats all alike", engine.Title)
	case f.Server.PriorityScheduling:
		return nil
	case f.showsPriorities:
		w = warn.PriorityIgnored.Newf(lead+"the server was started without %s, so it treats all requests alike", flag)
	default:
		w = warn.PriorityUnverified.Newf(lead+"the server does not show whether it acts on them%s. %s",
			seeFlag(flag), f.orderSent())
	}
	return []record.Warning{w}
}

func seeFlag(flag string) string {
	if flag == "" {
		return ""
	}
	return " (see its " + flag + ")"
}

func (f *Facts) orderSent() string {
	if f.Server.LowPriorityFirst {
		return "They are sent negated, as it takes smaller values first"
	}
	return "They are sent as they are, for a server that takes larger values first"
}
