package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/loadgen"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	demoFolder = "spillway-demo"
	demoSpeed  = 50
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

func newDemoCommand(a *app) *cobra.Command {
	d := &demo{app: a, connect: overLoopback}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the whole job on a simulated server, in about 30 s",
		Long: `Replay an overload incident on the built-in simulated server, over real HTTP:
measure the unbounded queue, fit, advise, and measure again with the advice
applied. Then compare a shared-prefix load with and without HiCache.

It needs no GPU, file or network, and leaves its runs and reports in a folder.`,
		Example: `  spillway demo
  spillway demo --out incident --speed 20`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	cmd.Flags().StringVar(&d.out, "out", "", "`DIR` for the results (default "+demoFolder+", numbered if that exists)")
	cmd.Flags().BoolVar(&d.overwrite, "overwrite", false, "replace the results of an earlier demo")
	cmd.Flags().Float64Var(&d.speed, "speed", demoSpeed, "simulated seconds per real second; lower it on a busy machine")
	return cmd
}

type demo struct {
	*app
	out       string
	overwrite bool
	speed     float64
	// connect serves a handler, and says how to reach it.
	connect func(http.Handler) (loadgen.Config, io.Closer, error)

	line           *progressLine
	busy           atomic.Bool // this machine could not keep up with a run
	server, fitted *model.Deployment
}

func (d *demo) run(ctx context.Context) error {
	if !(d.speed >= 1 && d.speed <= 1000) {
		return badInput(errors.New("--speed must be between 1 and 1000"))
	}
	if err := d.chooseFolder(); err != nil {
		return err
	}
	d.line = d.progress()
	defer d.line.Done()
	d.say("%s", d.disclosure())
	if err := d.incident(ctx); err != nil {
		return err
	}
	if err := d.sharedPrefixes(ctx); err != nil {
		return err
	}
	d.say("\nReports: %s and %s", printable(filepath.Join(d.out, "report.html")), printable(filepath.Join(d.out, "hicache.html")))
	d.say("For your own server: spillway plan burst --url http://HOST:PORT")
	if d.busy.Load() {
		fmt.Fprintln(d.stderr, "warning: this machine was too busy to send on time, which blurs the figures; a lower --speed sharpens them")
	}
	return nil
}

// chooseFolder fails before the runs, not after them.
func (d *demo) chooseFolder() error {
	inUse := func() bool {
		entries, _ := os.ReadDir(d.out)
		return !d.overwrite && len(entries) > 0
	}
	if d.out == "" {
		d.out = demoFolder
		for n := 2; inUse(); n++ {
			d.out = fmt.Sprintf("%s-%d", demoFolder, n)
		}
	}
	if inUse() {
		return badInput(fmt.Errorf("--out %s is not empty: name another folder, or add --overwrite", d.out))
	}
	if err := os.MkdirAll(d.out, 0o777); err != nil {
		return badInput(fmt.Errorf("--out %s: %w; name a folder that can be written", d.out, err))
	}
	return nil
}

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
	before, err := d.perform(ctx, d.server, burst, burst, d.speed)
	if err != nil {
		return err
	}
	d.say("   Measured: %s", brief(before.Summary(record.Targets{})))

	d.say("\n2. The fit, from that run alone.")
	fit, err := model.Fit([]*record.Run{before}, known)
	if err != nil {
		return err
	}
	d.fitted = fit.Deployment
	d.say("   Prefill runs at %s tokens/s; the server was set to %s.",
		units.Count(int(d.fitted.Prefill.TokensPerS+0.5)), units.Count(int(d.server.Prefill.TokensPerS)))

	d.say("\n3. The advice.")
	advice, err := d.advise(ctx, burst)
	if err != nil {
		return err
	}

	d.say("\n4. The same burst, with the advice applied.")
	advised, err := d.server.With(advice.Set...)
	if err != nil {
		return err
	}
	after, err := d.perform(ctx, advised, burst, burst, max(d.speed/demoAdvisedSlowdown, 1))
	if err != nil {
		return err
	}
	d.say("   Predicted: %s", brief(advice.Predicted))
	d.say("   Measured:  %s", brief(after.Summary(record.Targets{})))

	err = writeFile(filepath.Join(d.out, "fitted.yaml"), func(w io.Writer) error {
		_, err := w.Write(config.YAML(d.fitted))
		return err
	})
	if err != nil {
		return err
	}
	return d.report("report.html", "A burst of long prompts", burst, advice,
		trial{"no-limit", nil, before}, trial{"advised", advice.Set, after})
}

func (d *demo) sharedPrefixes(ctx context.Context) error {
	agentsAt := func(speed float64) (*scenarios.Scenario, error) {
		return scenarios.Parse("demo", fmt.Appendf(nil, demoAgents, demoAgentsRate*speed, scale(demoAgentsDuration, 1/speed)))
	}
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
	cache := slices.DeleteFunc(slices.Clone(advice.Set), func(set string) bool { return !strings.HasPrefix(set, "hicache.") })
	trials := []trial{{name: "without-hicache"}, {name: "with-hicache", sets: cache}}
	group, ctx := errgroup.WithContext(ctx)
	for i := range trials {
		group.Go(func() error {
			server, err := d.server.With(trials[i].sets...)
			if err == nil {
				trials[i].run, err = d.perform(ctx, server, agents, compressed, d.speed)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, label := range []string{"without HiCache:", "with HiCache:   "} {
		s := trials[i].run.Summary(record.Targets{})
		d.say("   Measured %s hit rate %s; %s", label, units.Share(s.HitRate), brief(s))
	}
	return d.report("hicache.html", "Shared prefixes, with and without HiCache", agents, advice, trials...)
}

func (d *demo) advise(ctx context.Context, s *scenarios.Scenario) (*plan.Advice, error) {
	advice, err := plan.Advise(ctx, s, d.fitted, plan.Options{})
	if err != nil {
		return nil, err
	}
	lines := strings.SplitAfter(advice.Verdict, ". ")
	if len(advice.Flags.Router) > 0 {
		lines = append(lines, "Router: "+shellJoin(advice.Flags.Router))
	}
	if len(advice.Flags.Server) > 0 {
		lines = append(lines, "Server: "+shellJoin(advice.Flags.Server))
	}
	for _, line := range lines {
		d.say("   %s", strings.TrimSpace(line))
	}
	return advice, nil
}

// trial is a run of the demo's server with some of its keys changed.
type trial struct {
	name string
	sets []string
	run  *record.Run
}

// report saves the runs, and a page that shows each beside its prediction.
func (d *demo) report(file, title string, s *scenarios.Scenario, advice *plan.Advice, trials ...trial) error {
	page := reports.Page{
		Title: title, Note: d.disclosure(), Command: d.commandLine(), Version: version(),
		Scenario: s, Deployment: d.fitted, Plan: advice,
	}
	for _, t := range trials {
		if err := t.run.Save(filepath.Join(d.out, t.name), d.overwrite); err != nil {
			return err
		}
		prediction, err := d.predict(t)
		if err != nil {
			return err
		}
		page.Runs = append(page.Runs, reports.RunResult{Label: t.name, Run: t.run, Prediction: prediction})
	}
	return writeFile(filepath.Join(d.out, file), func(w io.Writer) error { return reports.WriteHTML(w, page) })
}

func (d *demo) predict(t trial) (*model.Prediction, error) {
	replay, err := model.Replay(t.run)
	if err != nil {
		return nil, err
	}
	deployment, err := d.fitted.With(t.sets...)
	if err != nil {
		return nil, err
	}
	return model.Predict(replay, deployment, model.PredictOptions{Keep: true})
}

func (d *demo) disclosure() string {
	return fmt.Sprintf("The server is simulated, with time compressed up to %g times; all times shown are simulated.\n"+
		"It shares the predictor's engine, so this shows the steps, not the accuracy.", d.speed)
}

func (d *demo) say(format string, args ...any) {
	d.line.Done()
	fmt.Fprintf(d.stdout, format+"\n", args...)
}

func brief(s record.Summary) string {
	text := fmt.Sprintf("%d served, %d rejected", s.Outcomes.OK, s.Outcomes.Rejected)
	if lost := s.Outcomes.Abandoned + s.Outcomes.Failed; lost > 0 {
		text += fmt.Sprintf(", %d lost", lost)
	}
	return fmt.Sprintf("%s; TTFT p50 %s, p99 %s", text,
		units.Duration(scale(time.Second, s.TTFT.P50)), units.Duration(scale(time.Second, s.TTFT.P99)))
}
