package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/reports/gate"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	incidentPage = "report.html"
	hiCachePage  = "hicache.html"
	fleetPage    = "fleet.html"

	// The advised run is short. Slowing it keeps the time that it takes to upload the
	// burst, which is compressed too, below the time of one prompt.
	demoAdvisedSlowdown = 5

	// Agents share 40 prefixes of 12,000 tokens, more than the GPU holds.
	demoAgentsRate     = 0.25
	demoAgentsDuration = 12 * time.Minute
	demoAgents         = `version: 1
name: shared-prefixes
seed: 1
streams:
  - name: agents
    arrivals: {type: poisson, rate: %g, duration: %s}
    prefix: {groups: 40, tokens: 12000}
    prompt_tokens: 500
    output_tokens: 64
slo:
  ttft_p99: 30s
`
)

// demoKnown is what the incident's operators knew, and demoCosts what only the
// simulated server is told: the fit has to measure those.
var (
	demoKnown = []string{
		"version=1", "engine=sglang", "mode=pd", "model=deepseek-v4-flash", "tp=4", "max_queued_requests=32",
		"kv.device_tokens=200000", "host.memory_gb=240", "host.reserve_gb=40",
		// One burst of one length cannot tell fixed costs from the rate.
		"prefill.overhead=0s", "frontend.latency=0s",
	}
	demoCosts = []string{"prefill.tokens_per_s=3300", "decode.step=20ms"}
)

// trial is a run of the demo's server with some of its keys changed.
type trial struct {
	name    string
	sets    []string
	run     *record.Run
	verdict *gate.Result
}

// incident measures a burst on a server whose limit does nothing, fits it, and tries the advice.
func (d *demo) incident(ctx context.Context) error {
	text, _ := scenarios.Builtin("burst")
	burst, err := scenarios.Parse("burst", text)
	if err != nil {
		return err
	}
	known, err := model.LoadDeployment("", demoKnown...)
	if err != nil {
		return err
	}
	if d.server, err = known.With(demoCosts...); err != nil {
		return err
	}

	d.say("\n1. The incident: 100 prompts of 15,000 tokens reach a prefill/decode SGLang cluster at once.")
	d.say("   It has --max-queued-requests 32, and its operators want TTFT under 30 s.")
	before := &trial{name: "no-limit"}
	if err := d.perform(ctx, before, burst, burst, d.speed); err != nil {
		return err
	}
	d.say("   Measured: %s", brief(before.summary()))
	d.sayVerdict(before)
	d.say("   The limit did nothing. Requests queued until they were served or the server timed them out.")

	d.say("\n2. The fit, from that run alone.")
	fit, err := model.FitContext(ctx, []*record.Run{before.run}, known)
	if err != nil {
		return err
	}
	d.fitted = fit.Deployment
	d.say("   Prefill runs at %s tokens/s; the server was set to %s.", prefillRate(d.fitted), prefillRate(d.server))

	d.say("\n3. The advice.")
	advice, err := d.advise(ctx, burst)
	if err != nil {
		return err
	}

	d.say("\n4. The same burst, with the advice applied.")
	after := &trial{name: "advised", sets: advice.Set}
	if err := d.perform(ctx, after, burst, burst, max(d.speed/demoAdvisedSlowdown, 1)); err != nil {
		return err
	}
	d.say("   Predicted: %s", brief(advice.Predicted))
	d.say("   Measured:  %s", brief(after.summary()))
	d.sayVerdict(after)

	d.files.writeFile(d.path("fitted.yaml"), fittedFile(d.fitted, d.path("fitted.yaml")))
	page := reports.Page{Title: "A burst of long prompts", Scenario: burst, Plan: advice}
	return d.addReport(ctx, incidentPage, page, before, after)
}

// sharedPrefixes plans a host cache for the fitted server, and measures what it gains.
func (d *demo) sharedPrefixes(ctx context.Context) error {
	agents, err := agentsAt(1)
	if err != nil {
		return err
	}
	compressed, err := agentsAt(d.speed)
	if err != nil {
		return err
	}

	d.say("\n5. Another load: agents that share 40 prefixes of 12,000 tokens, more than the GPU holds.")
	advice, err := d.advise(ctx, agents)
	if err != nil {
		return err
	}

	d.say("   Two servers now take this load at once. They differ only in the cache, and have no limit.")
	notOfCache := func(set string) bool { return !strings.HasPrefix(set, "hicache.") }
	without := &trial{name: "without-hicache"}
	with := &trial{name: "with-hicache", sets: slices.DeleteFunc(slices.Clone(advice.Set), notOfCache)}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.perform(groupCtx, without, agents, compressed, d.speed) })
	group.Go(func() error { return d.perform(groupCtx, with, agents, compressed, d.speed) })
	if err := group.Wait(); err != nil {
		return err
	}
	d.sayHitRate("without HiCache:", without)
	d.sayHitRate("with HiCache:   ", with)

	page := reports.Page{Title: "Shared prefixes, with and without HiCache", Scenario: agents, Plan: advice}
	return d.addReport(ctx, hiCachePage, page, without, with)
}

// sizeFleet finds the servers that more such agents need. It measures nothing.
func (d *demo) sizeFleet(ctx context.Context) error {
	agents, err := agentsAt(1)
	if err == nil {
		agents, err = agents.With("growth=4")
	}
	if err != nil {
		return err
	}
	d.say("\n6. The fleet for four times as many agents, with a server to spare (predicted).")
	sizing, err := fleet.Size(ctx, agents, d.fitted, fleet.Options{Survive: 1})
	if err != nil {
		return err
	}
	d.saySentences(sizing.Verdict)
	d.files.writePage(ctx, d.path(fleetPage), reports.Page{
		Title: "A fleet for more agents", Note: d.disclosure(), Scenario: agents, Deployment: d.fitted, Sizing: sizing,
	})
	return nil
}

func (d *demo) saySentences(text string) {
	for _, sentence := range strings.SplitAfter(text, ". ") {
		d.say("   %s", strings.TrimSpace(sentence))
	}
}

// agentsAt is the agents' scenario with its time compressed so many times.
func agentsAt(speed float64) (*scenarios.Scenario, error) {
	text := fmt.Appendf(nil, demoAgents, demoAgentsRate*speed, scale(demoAgentsDuration, 1/speed))
	return scenarios.Parse("demo", text)
}

func (d *demo) advise(ctx context.Context, s *scenarios.Scenario) (*plan.Advice, error) {
	advice, err := plan.Advise(ctx, s, d.fitted, plan.Options{Bounds: true})
	if err != nil {
		return nil, err
	}
	d.saySentences(advice.Verdict)
	if len(advice.Flags.Router) > 0 {
		d.say("   Router: %s", units.ShellWords(advice.Flags.Router))
	}
	if len(advice.Flags.Server) > 0 {
		d.say("   Server: %s", units.ShellWords(advice.Flags.Server))
	}
	return advice, nil
}

// addReport adds the trials' runs to the demo's files, with a page that shows each beside its prediction.
func (d *demo) addReport(ctx context.Context, name string, page reports.Page, trials ...*trial) error {
	page.Note = d.disclosure()
	page.Deployment = d.fitted
	for _, t := range trials {
		prediction, err := d.predict(ctx, t)
		if err != nil {
			return err
		}
		shown := reports.RunResult{Label: t.name, Run: t.run, Prediction: prediction, Gate: t.verdict}
		page.Runs = append(page.Runs, shown)
		d.files.saveRun(t.run, d.path(t.name), d.overwrite)
	}
	d.files.writePage(ctx, d.path(name), page)
	return nil
}

func (d *demo) predict(ctx context.Context, t *trial) (*model.Prediction, error) {
	replay, err := model.Replay(t.run)
	if err != nil {
		return nil, err
	}
	deployment, err := d.fitted.With(t.sets...)
	if err != nil {
		return nil, err
	}
	return model.PredictContext(ctx, replay, deployment, model.PredictOptions{Keep: true})
}

func (d *demo) sayHitRate(label string, t *trial) {
	summary := t.summary()
	d.say("   Measured %s hit rate %s; %s", label, units.Share(summary.HitRate), brief(summary))
	d.sayVerdict(t)
}

// sayVerdict gives what gate says of the trial's SLO, which is what its page says too.
func (d *demo) sayVerdict(t *trial) {
	met := true
	for _, failure := range t.verdict.Failures() {
		if failure.Group == gate.SLO {
			d.say("     SLO not met: %s", failure.Message)
			met = false
		}
	}
	if met {
		d.say("     SLO met")
	}
}

func (t *trial) summary() record.Summary { return t.run.Summary(record.Targets{}) }

func prefillRate(d *model.Deployment) string {
	return units.Count(int(math.Round(d.Prefill.TokensPerS)))
}

func brief(s record.Summary) string {
	text := fmt.Sprintf("%d served, %d rejected", s.Outcomes.OK, s.Outcomes.Rejected)
	if lost := s.Outcomes.Abandoned + s.Outcomes.Failed; lost > 0 {
		text += fmt.Sprintf(", %d lost", lost)
	}
	return fmt.Sprintf("%s; TTFT p50 %s, p99 %s", text,
		units.Duration(scale(time.Second, s.TTFT.P50)), units.Duration(scale(time.Second, s.TTFT.P99)))
}
