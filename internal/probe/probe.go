// Package probe asks a live server or router what it is, and scrapes it. It
// only reads: from the addresses that the user named, and without credentials
// from a router's workers. Every name that it looks for comes from the profiles
// in internal/servers.
//
// probe.go puts the questions in order, workers.go reads a router's list of
// workers, and visit.go asks those for their settings. facts.go draws what follows
// for a client. metrics.go reads a Prometheus page, and histogram.go its histograms.
package probe

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/remote"
	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/servers/stored"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// The paths that all servers agree on.
const (
	ModelsPath  = "/v1/models"
	MetricsPath = "/metrics"
)

// maxHostTokens is far above any machine's memory, and keeps an absurd metric within an int.
const maxHostTokens = 1 << 40

// inquiry is a probe under way.
type inquiry struct {
	ctx    context.Context
	server *remote.Server
	pages  map[string]gjson.Result // by path, so that none is asked for twice

	facts    Facts
	owner    *servers.Profile // the engine or router that the list of models names; nil for neither
	context  int              // the context that the list of models gives
	settings servers.Settings // of the engine
	relayed  bool             // they are the engine's own account, and not a router's list
	decoder  servers.Settings // of the decode side, behind a PD router
	fleet    *fleet           // nil without a router
}

// Ask finds out what a server is, and generates nothing. An empty model means
// the first that it lists. Only chosen fields are kept, because a server's
// account of its settings may hold secrets.
func Ask(ctx context.Context, server *remote.Server, model string) (Facts, error) {
	q := &inquiry{ctx: ctx, server: server, pages: map[string]gjson.Result{}, facts: Facts{Model: model}}
	if err := q.askForModels(); err != nil {
		return Facts{}, err
	}
	q.askForWorkers()
	q.askForSettings()
	q.visitWorkers()
	q.askForMetrics()
	q.askForVersion()
	if err := ctx.Err(); err != nil {
		return Facts{}, err
	}
	q.conclude()
	return q.facts, nil
}

// page returns a JSON page, or nothing: few servers have them all.
func (q *inquiry) page(path string) gjson.Result {
	page, asked := q.pages[path]
	if !asked {
		status, body, err := q.server.Get(q.ctx, q.server.URL(path))
		if err == nil && status == http.StatusOK {
			page = gjson.Parse(body)
		}
		q.pages[path] = page
	}
	return page
}

func (q *inquiry) warn(w record.Warning) { q.facts.Warnings = append(q.facts.Warnings, w) }

// askForModels is the one question that must get a reply, if only an error.
func (q *inquiry) askForModels() error {
	status, body, err := q.server.Get(q.ctx, q.server.URL(ModelsPath))
	switch {
	case q.ctx.Err() != nil:
		return q.ctx.Err()
	case status == 0:
		return q.server.Unreachable(err)
	case status == http.StatusOK:
		q.readModels(gjson.Get(body, "data").Array())
	}
	return nil
}

func (q *inquiry) readModels(list []gjson.Result) {
	if len(list) == 0 {
		return
	}
	f := &q.facts
	for _, entry := range list {
		f.Models = append(f.Models, entry.Get("id").Str)
	}
	if f.Model == "" && len(list) > 1 {
		q.warn(warn.SeveralModels.Newf("the server has %d models, and the first, %s, was loaded; choose with --model",
			len(list), q.server.Clean(f.Models[0])))
	}
	f.Model = cmp.Or(f.Model, f.Models[0])

	entry := list[max(slices.Index(f.Models, f.Model), 0)]
	for _, path := range []string{"max_model_len", "meta.n_ctx", "context_window"} {
		if tokens := entry.Get(path).Num; tokens > 0 && tokens <= math.MaxInt32 {
			q.context = cmp.Or(q.context, int(tokens))
		}
	}
	if owner := entry.Get("owned_by").Str; owner != "" {
		q.owner, _ = servers.Recognise(func(m servers.Marks) bool { return m.OwnedBy == owner })
	}
	if q.owner != nil && q.owner.Kind == servers.KindEngine {
		q.settings.Server = q.owner.Name
	}
}

// askForSettings reads the engine's account of itself. A router may relay one
// worker's; where it does not, its list of workers holds a part of it.
func (q *inquiry) askForSettings() {
	if q.fleet != nil {
		q.settings = q.fleet.listedSettings(q.fleet.firstRole(), q.settings.Server)
		if !q.fleet.mayRelay() {
			return
		}
	}
	for _, path := range q.infoPaths() {
		page := q.page(path)
		q.noteRouter(page)
		if settings, ok := servers.ReadInfo(page.Raw); ok && q.fleet.speaksForAll(settings) {
			q.settings, q.relayed = settings, true
			return
		}
	}
	if q.fleet != nil && len(q.fleet.workers) == 0 {
		// With no worker to go by, take the engine that these routers come with.
		q.settings.Server = cmp.Or(q.settings.Server, servers.DefaultEngine)
	}
}

// infoPaths are those of the engine, or of every engine and router while that is unknown.
func (q *inquiry) infoPaths() (paths []string) {
	if q.settings.Server != "" {
		return q.settings.Profile().Marks.InfoPaths
	}
	for _, p := range servers.All() {
		paths = append(paths, p.Marks.InfoPaths...)
	}
	return paths
}

// askForMetrics reads the sizes that servers tell only to Prometheus.
func (q *inquiry) askForMetrics() {
	metrics, err := Scrape(q.ctx, q.server, q.server.URL(MetricsPath))
	if err != nil {
		return
	}
	q.facts.HasMetrics = true
	q.settings.Server = cmp.Or(q.settings.Server, metrics.engine())
	engine := q.settings.Profile()
	if ranks := metrics.settingsByRank(engine); len(ranks) > 0 {
		// There is one series for each DP rank. The reader needs their number, as the pool is their sum.
		ranks[0][fieldOfFlag(engine.NameOf("dp"))] = strconv.Itoa(len(ranks))
		q.settings = engine.ReadPairs(ranks[0])
	}
	if tokens := metrics.highest(engine.MetricOf(servers.HostTotalTokens)); tokens > 0 {
		q.settings.Set("hicache.tokens", int(min(tokens, maxHostTokens)))
	}
}

// fieldOfFlag spells a flag as a server's account of its arguments does.
func fieldOfFlag(flag string) string {
	return strings.ReplaceAll(strings.TrimLeft(flag, "-"), "-", "_")
}

func (q *inquiry) askForVersion() {
	if path := q.settings.Profile().Marks.VersionPath; path != "" && q.settings.Version == "" {
		q.settings.Version = q.page(path).Get("version").Str
	}
}

// conclude turns the answers into Facts.
func (q *inquiry) conclude() {
	f := &q.facts
	f.Model = cmp.Or(f.Model, q.settings.ServedModel)
	f.InputTokens, f.ReportsCache = q.settings.InputTokens, q.settings.ReportsCache
	f.showsPriorities = q.settings.Has("priority_scheduling")
	f.Server = q.storedServer()
	if q.fleet != nil {
		f.Warnings = append(f.Warnings, q.fleet.describe(&f.Server)...)
	}

	limit := f.Server.MaxQueuedRequests
	if why := f.Engine().WhyNoQueueLimit(IsPD(f.Server)); limit > 0 && why != "" {
		q.warn(warn.QueueLimitNotEnforced.Newf(
			"the server has a queue limit of %d, but %s; limit requests at the router", limit, why))
	}
	if leftOut := q.settings.NotSimulated; len(leftOut) > 0 {
		q.warn(warn.SettingNotSimulated.Newf("the server has settings that are not simulated (%s): "+
			"measurements include their effect, but predictions for other loads may not", strings.Join(leftOut, ", ")))
	}
}

// storedServer is what a run keeps of the engine, with the server's own words cleaned.
func (q *inquiry) storedServer() record.Server {
	for i, name := range q.settings.NotSimulated {
		q.settings.NotSimulated[i] = q.server.Clean(name)
	}
	s := stored.Server(q.settings)
	stored.AddDecoder(&s, q.decoder)
	s.Model = q.facts.Model
	s.ContextTokens = cmp.Or(q.context, s.ContextTokens)
	if engine := q.settings.Profile(); engine.HasTrait("fixed_slots") {
		// The list of models may give all of a context that is divided among the slots.
		s.ContextTokens = cmp.Or(q.settings.ContextTokens, q.context)
	}
	s.LowPriorityFirst = s.LowPriorityFirst || q.settings.Profile().Wire.LowPriorityFirst
	for _, said := range []*string{&s.Version, &s.Model, &s.SchedulePolicy, &s.KVDtype, &s.HiCacheWritePolicy} {
		*said = q.server.Clean(*said)
	}
	return s
}
