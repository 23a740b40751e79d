package observe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/record"
)

// describe says what the deployment rests on, and what is unknown.
func (f *serverFit) describe() {
	if f.fresh == nil {
		return
	}
	d := f.Deployment
	basis := fmt.Sprintf("The fitted costs rest on %s, for %s requests.", f.basis(), units.Count(d.Fit.Requests))
	notes := []string{basis}
	if reported := slices.DeleteFunc(f.shownKeys(), f.opts.Known.Given); len(reported) > 0 {
		notes = append(notes, fmt.Sprintf("The sources gave %s.", strings.Join(reported, ", ")))
	}
	if len(f.input.Observed.Prefill) > 0 {
		f.gradePasses()
	}
	f.ServerNotes = append(notes, f.ServerNotes...)
	f.describeFleet()
	f.warnOfUnseenLimits()
}

// gradePasses takes back a grade that the fit gave for passes as if they were first tokens.
func (f *serverFit) gradePasses() {
	info := &f.Deployment.Fit
	if info.Quality == deploy.GoodFit {
		info.Quality = deploy.FairFit
	}
	const lead = "The fit is "
	f.ServerNotes = slices.DeleteFunc(f.ServerNotes, func(note string) bool { return strings.HasPrefix(note, lead) })
	f.ServerNotes = append(f.ServerNotes, lead+info.Quality+". It lacks the time outside the passes.")
}

func (f *serverFit) basis() string {
	timed := f.Measured.TTFT.Count > 0
	switch in := &f.input; {
	case len(in.Runs) > 0 && len(in.Observed.Spells) == 0:
		return "each request's TTFT and end in " + f.logged.Title
	case len(in.Observed.Prefill) > 0:
		return "the time that the server says its passes took"
	case f.metered != nil && f.metered.Has(servers.TTFT):
		return "the mean TTFT and ITL between scrapes, and the histogram of TTFT, in " + f.metered.title()
	case timed:
		return "each request's end, and the TTFT of those that were streamed, in " + f.logged.Title
	}
	f.warn(warn.NoTTFT, "no first token was timed, so prefill is known only from whole replies, and TTFT is a guess: "+
		"add the server's metrics as a source, or log the time of the first token")
	return "the times of whole replies"
}

func (f *serverFit) describeFleet() {
	d := f.Deployment
	if f.opts.Known.Replicas == 0 && f.shown.Replicas == 0 {
		f.warn(warn.ReplicasAssumed, "the log does not show how many replicas there are, so one was assumed. "+
			"If a router hides more, the costs are wrong: add --set replicas=N, or the router's URL as a source")
	}
	if d.Replicas > 1 && d.Router.Policy == "" && d.Router.Kind == "" {
		f.ServerNotes = append(f.ServerNotes, "The router's policy is unknown, and taken to be round_robin: "+
			"give it as --set router.policy=NAME.")
	}
	if f.metered == nil {
		return
	}
	if f.metered.RouterRejected(f.metered.Span) >= 1 && d.Router.MaxConcurrentRequests == 0 {
		f.ServerNotes = append(f.ServerNotes, "The router turned requests away, and does not say by what limit: "+
			"give its launch command with --launch.")
	}
	if fewest, usual, most := f.metered.Sizes(f.meteredStretch()); fewest != most {
		f.warn(warn.ReplicasVaried, "there were from %d to %d replicas in the scenario's time, and the deployment "+
			"has the usual %d", fewest, most, usual)
	}
}

// warnOfUnseenLimits takes the place of the fit's own words on limits and caches, whose advice is a load test.
func (f *serverFit) warnOfUnseenLimits() {
	d := f.Deployment
	replaced := []string{string(warn.NoRejections), string(warn.NoEvictions), string(warn.NoCacheHits)}
	f.Warnings = slices.DeleteFunc(f.Warnings, func(w record.Warning) bool {
		return slices.Contains(replaced, w.Code)
	})
	var unknown []string
	if d.MaxRunningRequests == 0 {
		unknown = append(unknown, "max_running_requests")
	}
	if d.KV.DeviceTokens == 0 {
		unknown = append(unknown, "kv.device_tokens")
	}
	if d.MaxQueuedRequests == 0 && d.Router.MaxConcurrentRequests == 0 && d.WaitingTimeout == 0 {
		unknown = append(unknown, "max_queued_requests")
	}
	if len(unknown) > 0 {
		f.warn(warn.QuietServer, "a server shows only the limits that it reaches, and the most that this one ran at "+
			"once was about %d. These are unknown, and limit nothing in predictions: %s. Give its launch command "+
			"with --launch, or its URL as a further source", d.Fit.MaxRunning, strings.Join(unknown, ", "))
	}
}
