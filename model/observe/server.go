package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/servers/stored"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
	"github.com/spillway-llm/spillway/model/record"
)

// serverFit is the fit of an observation's deployment.
type serverFit struct {
	*Observation
	opts     Options
	logged   *logSource
	metered  *metricSource
	asked    record.Server
	progress func(string)
	stretch  history.Span // that the scenario holds

	shown record.Server // by all the sources together
	// fresh is the deployment with none of its costs taken from an earlier one, or nil if there are no times.
	fresh *deploy.Deployment
	input fit.Input
}

func (f *serverFit) run(ctx context.Context) error {
	f.gatherSettings()
	known := f.opts.Known
	renewed, err := f.renewed(known)
	if err != nil {
		return err
	}
	wasFitted := known.Fit.Quality != ""
	if wasFitted {
		known = renewed
	}
	fitted, err := f.fit(ctx, known)
	if errors.Is(err, errUntimed) && f.opts.Known.Prefill.TokensPerS > 0 {
		f.Deployment, f.Estimates = f.opts.Known, []estimate.Estimate{}
		f.ServerNotes = append(f.ServerNotes, "The sources have no times, so the deployment is the one that was given.")
		return nil
	}
	if err != nil {
		return err
	}
	f.Deployment, f.Estimates, f.fresh = fitted.Deployment, fitted.Estimates, fitted.Deployment
	f.ServerNotes, f.Warnings = append(f.ServerNotes, fitted.Notes...), append(f.Warnings, fitted.Warnings...)

	// Costs that somebody wrote down are kept, as fit keeps them, but they are still put to the test.
	if !wasFitted && renewed.Prefill.TokensPerS != known.Prefill.TokensPerS {
		if fitted, err = f.fit(ctx, renewed); err != nil {
			return err
		}
		f.fresh = fitted.Deployment
	}
	return nil
}

// gatherSettings prefers a live server's own account, but the history's count of replicas.
func (f *serverFit) gatherSettings() {
	if f.logged != nil {
		f.shown = f.logged.Server
		if hosts := f.logged.hosts(); hosts > 1 && f.shown.Replicas == 0 {
			f.shown.Replicas = hosts
		}
	}
	if f.metered != nil {
		f.shown = f.metered.Server(f.meteredStretch())
	}
	if f.asked != (record.Server{}) {
		counted := f.shown
		f.shown = f.asked
		f.shown.Replicas = cmp.Or(counted.Replicas, f.asked.Replicas)
		f.shown.DecodeReplicas = cmp.Or(counted.DecodeReplicas, f.asked.DecodeReplicas)
	}
	if f.metered != nil && f.shown.MaxQueuedRequests == 0 {
		f.guessLimit()
	}
}

// meteredStretch is the scenario's stretch, unless that is of a log from another time.
func (f *serverFit) meteredStretch() history.Span {
	if both := f.stretch.Within(f.metered.Span); both.Length() > 0 {
		return both
	}
	return f.metered.Span
}

// guessLimit takes a server that rejected requests to have been at its limit when it was fullest.
func (f *serverFit) guessLimit() {
	const key = "max_queued_requests"
	m, span := f.metered, f.metered.Span
	all, _ := m.rejected(span)
	otherwise := m.RouterRejected(span) + m.Increase(servers.BacklogRejected, span) + m.Increase(servers.Aborted, span)
	if f.opts.Known.MaxQueuedRequests > 0 || all-otherwise < 1 || m.Disaggregated() {
		return
	}
	if limit := int(m.LimitReached(span, m.Has(servers.InFlightRejected))); limit > 0 {
		f.shown.MaxQueuedRequests = limit
		f.ServerNotes = append(f.ServerNotes, fmt.Sprintf("Requests were turned away, so %s is taken to be %d, the "+
			"most that any scrape saw. The real limit may be higher: give it with --set or --launch.", key, limit))
	}
}

// shownKeys are those that the sources give a value.
func (f *serverFit) shownKeys() (keys []string) {
	settings := stored.Settings(f.shown)
	for _, override := range settings.Overrides() {
		if key, value, _ := strings.Cut(override, "="); value != "null" {
			keys = append(keys, key)
		}
	}
	return keys
}

// renewed is known without what the sources can show anew: its costs and, if it was fitted, its settings.
func (f *serverFit) renewed(known *deploy.Deployment) (*deploy.Deployment, error) {
	var keys []string
	for t := range cost.Count {
		keys = append(keys, t.Key())
	}
	if known.Fit.Quality != "" {
		// Other keys may stand only with these two, so they stay.
		keys = append(keys, slices.DeleteFunc(f.shownKeys(), func(key string) bool {
			return key == "engine" || key == "mode"
		})...)
	}
	clears := []string{"fit=null", "rivals=null"}
	for _, key := range keys {
		if !slices.Contains(f.opts.Keep, key) || known.Fit.Quality == "" {
			clears = append(clears, key+"=null")
		}
	}
	return known.With(clears...)
}

var errUntimed = errors.New("the sources show no latency, so the server cannot be fitted: give a log with the time " +
	"of each first token or end, or a longer history; or state the server with --deployment")

// fit replays each replica's own load where the sources tell them apart. That needs no guess at the
// router, and works as pods come and go.
func (f *serverFit) fit(ctx context.Context, known *deploy.Deployment) (*estimate.Fitted, error) {
	draft := estimate.NewDraft()
	draft.Settle(known, stored.Settings(f.shown))
	fleet := draft.Deployment
	replicas := max(fleet.Replicas, 1)
	byHost := f.logged != nil && replicas > 1 && f.logged.hosts() >= replicas
	apart := fleet.Mode != deploy.PD && (f.logged == nil || byHost || replicas == 1)

	f.input = fit.Input{Known: known, Progress: f.progress}
	in := &f.input
	in.Observed.Server = f.shown
	if f.logged != nil {
		f.logged.addEvidence(in, f.stretch, apart && byHost)
	}
	// A log's first tokens say all that the metrics' do, and more.
	if f.metered != nil && len(in.Runs) == 0 {
		f.metered.addEvidence(&in.Observed, apart)
	}
	if len(in.Runs)+len(in.Observed.Spells) == 0 {
		return nil, errUntimed
	}
	if !apart || replicas == 1 {
		return fit.Fit(ctx, *in)
	}

	var err error
	if in.Known, err = known.With("replicas=null", "router=null", "scaling=null", "tenants=null"); err != nil {
		return nil, err
	}
	in.Observed.Server.Replicas, in.Observed.Server.RouterKind = 0, ""
	fitted, err := fit.Fit(ctx, *in)
	if err != nil {
		return nil, err
	}
	d := fitted.Deployment
	inFlight := d.Router.MaxConcurrentRequests * replicas // what the fit found was one replica's
	d.Replicas, d.Router, d.Scaling, d.Tenants = fleet.Replicas, fleet.Router, fleet.Scaling, fleet.Tenants
	d.Router.MaxConcurrentRequests = cmp.Or(d.Router.MaxConcurrentRequests, inFlight)
	return fitted, nil
}
