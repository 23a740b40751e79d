package observe

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-llm/spillway/internal/history/scrapetest"
	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// checkBusier holds a deployment to the true one on a load that it was not fitted to.
func checkBusier(t *testing.T, fitted, truth *deploy.Deployment, mean, p99 float64) {
	t.Helper()
	rate := 4.5 * float64(max(truth.Replicas, 1))
	busier := scenario(t, "seed=2", fmt.Sprintf("streams.0.arrivals={rate: %v, duration: 20m}", rate))
	got, want := predict(t, busier, fitted), predict(t, busier, truth)
	near(t, "a busier spell's mean TTFT", got.TTFT.Mean, want.TTFT.Mean, mean)
	near(t, "its p99", got.TTFT.P99, want.TTFT.P99, p99)
}

func TestMetricsGiveTheServerAndTheTraffic(t *testing.T) {
	t.Parallel()
	for engine, dialect := range map[string]scrapetest.Dialect{"sglang": scrapetest.SGLang, "vllm": scrapetest.VLLM} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			truth := server(t, "engine="+engine)
			p := predict(t, scenario(t), truth)
			o := observed(t, metricsFile(t, dialect.Scrape(p.Run.Requests, `model_name="m"`)))
			if o.Measured.Requests != p.Requests || o.Deployment.Engine != engine || !warned(o, warn.QuietServer) {
				t.Errorf(
					"%d requests of %d on %s, with %v",
					o.Measured.Requests,
					p.Requests,
					o.Deployment.Engine,
					o.Warnings,
				)
			}
			if at := o.Busiest.Offset; at < 120 || at+o.Busiest.Duration > 240 {
				t.Errorf("the busiest stretch is %+v", o.Busiest)
			}
			near(t, "the measured mean TTFT", o.Measured.TTFT.Mean, p.TTFT.Mean, 1e-6)

			replay := predict(t, must(scenarios.Parse("traffic.yaml", o.TrafficYAML()))(t),
				must(deploy.Load(save(t, "d.yaml", string(o.DeploymentYAML("d.yaml")))))(t))
			near(t, "the requests of the files", replay.Requests, p.Requests, 0.03)
			near(t, "their mean TTFT", replay.TTFT.Mean, p.TTFT.Mean, 0.15)
			checkBusier(t, o.Deployment, truth, 0.1, 0.15)
		})
	}
}

func TestAFleetIsFittedReplicaByReplica(t *testing.T) {
	t.Parallel()
	var series []scrapetest.Series
	var requests []record.Request
	var hosts []string
	for pod := range 3 {
		arrivals := fmt.Sprintf("streams.0.arrivals={rate: %d, duration: 3m}", pod+1)
		own := predict(t, scenario(t, fmt.Sprint("seed=", pod), arrivals), server(t)).Run.Requests
		series = append(series, scrapetest.SGLang.Scrape(own, fmt.Sprintf(`pod="%d"`, pod))...)
		for _, r := range own {
			r.Seq, hosts = len(hosts), append(hosts, fmt.Sprint("pod-", pod))
			requests = append(requests, r)
		}
	}
	host := func(r *record.Request) (string, string) { return "replica", hosts[r.Seq] }
	for name, path := range map[string]string{"metrics": metricsFile(t, series), "log": tableFile(t, requests, host)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := observed(t, path, "engine=sglang", "router.policy=least_loaded")
			if d := o.Deployment; d.Replicas != 3 || d.Router.Policy != "least_loaded" ||
				warned(o, warn.ReplicasAssumed) {
				t.Errorf("got %s", d.YAML("."))
			}
			checkBusier(t, o.Deployment, server(t, "replicas=3", "router.policy=least_loaded"), 0.1, 0.15)
		})
	}
}

func TestMetricsOfAPDFleet(t *testing.T) {
	t.Parallel()
	truth := server(t, "mode=pd")
	requests := predict(t, scenario(t), truth).Run.Requests
	series := scrapetest.SGLang.Scrape(requests, `pod="d",engine_type="decode"`)
	series = append(series, scrapetest.Series{
		Name:   "sglang:num_running_reqs",
		Labels: `pod="p",engine_type="prefill"`,
		Values: make([]float64, len(series[0].Values)),
	})
	o := observed(t, metricsFile(t, series))
	if o.Deployment.Mode != deploy.PD || o.Measured.Requests != len(requests) {
		t.Errorf("%d requests on %s", o.Measured.Requests, o.Deployment.YAML("."))
	}
	checkBusier(t, o.Deployment, truth, 0.1, 0.15)
}

func TestMetricsOfPriorities(t *testing.T) {
	t.Parallel()
	s := scenario(t, `streams=[{priority: 5, arrivals: {rate: 2, duration: 2m}, prompt_tokens: 400, output_tokens: 30},
		{arrivals: {rate: 0.5, duration: 2m}, prefix: {tokens: 1000}, prompt_tokens: 2500, output_tokens: 80}]`)
	byPriority := map[int][]record.Request{}
	for _, r := range predict(t, s, server(t, "priority_scheduling=true")).Run.Requests {
		byPriority[r.Priority] = append(byPriority[r.Priority], r)
	}
	o := observed(t, metricsFile(t, slices.Concat(
		scrapetest.SGLang.Scrape(
			byPriority[0],
			`priority="0"`,
		),
		scrapetest.SGLang.Scrape(byPriority[5], `priority="5"`),
	)))
	st := o.Traffic.Streams
	if len(st) != 2 || st[1].Priority != 5 || st[1].PromptTokens.Value != 400 || !o.Deployment.PriorityScheduling {
		t.Fatal(string(o.TrafficYAML()))
	}
	near(t, "the prefix", st[0].Prefix.Tokens, 1000, 0.05)
	near(t, "the rest of the prompt", st[0].PromptTokens.Value, 2500, 0.05)
}

// A server without metrics tells only how many passes it ran, and how long they took.
func TestAPageOfLoads(t *testing.T) {
	t.Parallel()
	sources, engine := NewSources(time.Time{}, time.Time{}, nil, nil), servers.Engine("sglang", "")
	totals := map[servers.Quantity]float64{}
	for second := range 60 {
		requests, tokens, batch := float64(1+second%3), float64(600+500*(second%5)), float64(1+second%4)
		for q, more := range map[servers.Quantity]float64{
			servers.Running: 0, servers.Queued: requests, servers.QueuedTokens: requests * tokens,
			servers.Passes: requests, servers.PassTokens: requests * tokens,
			servers.PassMicros: requests * (5000 + 100*tokens),
			servers.Steps:      20, servers.StepRequests: 20 * batch, servers.StepTokens: 20 * batch,
			servers.StepMicros: 20 * 25_000,
		} {
			totals[q] += more
			sources.Metrics().Reading(engine, q, nil).Add(time.Duration(second)*time.Second, totals[q])
		}
	}
	o := must(sources.Observe(t.Context(), Options{}))(t)
	near(t, "the rate", o.Deployment.Prefill.TokensPerS, 10_000, 0.02)
	near(t, "the step", o.Deployment.Decode.Step.Seconds(), 0.025, 0.02)
	notes := strings.Join(o.ServerNotes, " ")
	if o.Deployment.Fit.Quality != deploy.FairFit || strings.Contains(notes, "TTFT") {
		t.Errorf("a %s fit: %s", o.Deployment.Fit.Quality, notes)
	}
}

func TestRejectionsInMetrics(t *testing.T) {
	t.Parallel()
	for engine, dialect := range map[string]scrapetest.Dialect{"sglang": scrapetest.SGLang, "vllm": scrapetest.VLLM} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			s := scenario(t, "streams.0.arrivals.stages="+
				"[{duration: 1m, rate: 2}, {duration: 90s, rate: 10}, {duration: 1m, rate: 2}]")
			p := predict(t, s, server(t, "engine="+engine, "max_queued_requests=20", "max_running_requests=32"))
			o := observed(t, metricsFile(t, dialect.Scrape(p.Run.Requests, `pod="a"`)), "max_running_requests=32")
			near(t, "the rejections", o.Measured.Outcomes.Rejected, p.Outcomes.Rejected, 0.01)
			near(t, "the scenario's requests", o.Check.Replay.Requests, p.Requests, 0.03)
			near(t, "the limit", o.Deployment.MaxQueuedRequests, 20, 0.15)
			if estimated := engine == "sglang"; warned(o, warn.RejectionsEstimated) != estimated ||
				o.Measured.RejectedEstimated != estimated {
				t.Errorf("got %v", o.Warnings)
			}
		})
	}
}

func TestALogWithoutFirstTokens(t *testing.T) {
	t.Parallel()
	requests := predict(t, scenario(t), server(t)).Run.Requests
	for i := range requests {
		requests[i].TTFT = 0
	}
	o := observed(t, tableFile(t, requests), "engine=sglang")
	if !warned(o, warn.NoTTFT) || o.Deployment.Fit.Quality == deploy.GoodFit {
		t.Errorf("a %s fit, with %v", o.Deployment.Fit.Quality, o.Warnings)
	}
	if measured := string(must(json.Marshal(o.Measured))(t)); strings.Contains(measured, "ttft") {
		t.Errorf("got %s", measured)
	}
	checkBusier(t, o.Deployment, server(t), 0.15, 0.15)
}

func TestTenantsAndConversations(t *testing.T) {
	t.Parallel()
	s := scenario(t, `streams=[
		{name: alice, priority: 1, arrivals: {rate: 0.5, duration: 5m}, prefix: {tokens: 2000}, turns: 4, think: 5s,
		 prompt_tokens: {dist: uniform, min: 100, max: 300}, output_tokens: 50},
		{name: bob, arrivals: {rate: 1, cv: 2, duration: 5m}, prompt_tokens: 900, output_tokens: 30}]`)
	p := predict(t, s, server(t))
	o := observed(t, tableFile(t, p.Run.Requests,
		func(r *record.Request) (string, string) { return "tenant", r.Stream },
		func(r *record.Request) (string, string) { return "priority", fmt.Sprint(r.Priority) },
		func(r *record.Request) (string, string) { return "session", fmt.Sprint(r.Stream, r.Conversation) },
		func(r *record.Request) (string, string) { return "cached_tokens", fmt.Sprint(r.CachedTokens) },
	), "engine=sglang")

	text, st := string(o.TrafficYAML()), o.Traffic.Streams
	if len(st) != 2 || strings.Contains(text, "alice") || strings.Contains(text, "bob") {
		t.Fatal(text)
	}
	if chat := st[0]; chat.Turns != 4 || chat.Think != 5*time.Second || chat.Priority != 1 || chat.Prefix.Groups > 2 {
		t.Error(text)
	}
	near(t, "the prefix", st[0].Prefix.Tokens, 2000, 0.02)
	near(t, "the CV of the bursts", st[1].Arrivals.CV, 2, 0.25)
	near(t, "the hit rate", o.Check.Replay.HitRate, p.HitRate, 0.05)
	near(t, "the requests", o.Check.Replay.Requests, p.Requests, 0.03)
}

func TestALongLogGivesItsBusiestStretch(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	text.WriteString("arrival_s,input_tokens,output_tokens\n")
	n := 0
	for at := 0.0; at < 10_000; n++ {
		fmt.Fprintf(&text, "%.3f,100,10\n", at)
		if at += 0.01; at < 6000 || at > 7500 {
			at += 0.99
		}
	}
	o := observed(t, save(t, "trace.csv", text.String()), "prefill.tokens_per_s=1M")
	if b := o.Busiest; o.Measured.Requests != n || b != o.Check.Stretch || b.Offset < 5990 ||
		b.Offset+b.Duration > 7510 {
		t.Errorf("%d requests of %d, and the busiest stretch is %+v", o.Measured.Requests, n, b)
	}
	near(t, "the scenario's requests", o.Traffic.Size(), mostRequests, 0.02)
}

func TestDrift(t *testing.T) {
	t.Parallel()
	week := func(seed string, d *deploy.Deployment, sets ...string) string {
		s := scenario(t, append(sets, "seed="+seed, "streams.0.arrivals={rate: 2, duration: 3m}")...)
		return tableFile(t, predict(t, s, d).Run.Requests)
	}
	before := observed(t, week("1", server(t)), "engine=sglang")
	opts := Options{Known: before.Deployment, EarlierTraffic: before.Traffic}
	for name, c := range map[string]struct {
		log  string
		want map[string]float64
	}{
		"nothing": {week("2", server(t)), nil},
		"slower decode": {
			week("3", server(t, "decode={step: 26ms, per_request: 0.26ms}")),
			map[string]float64{"a usual decode step": 1.3},
		},
		"longer replies": {
			week("4", server(t), "streams.0.output_tokens={dist: uniform, min: 30, max: 150}"),
			map[string]float64{"the mean reply": 1.5},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := must(try(t, opts, c.log))(t)
			for _, change := range o.Drift {
				factor, changed := c.want[change.Figure]
				if changed != change.Changed || changed && math.Abs(change.Now/change.Before-factor) > 0.1 {
					t.Errorf("got %+v", change)
				}
			}
			alarmed := warned(o, warn.ServerChanged) || warned(o, warn.TrafficChanged)
			if len(o.Drift) != 5 || alarmed != (c.want != nil) {
				t.Errorf("got %+v with %v", o.Drift, o.Warnings)
			}
		})
	}
}

func TestAReplayThatMissesSaysSo(t *testing.T) {
	t.Parallel()
	p := predict(t, scenario(t, "streams.0.arrivals={rate: 2, duration: 1m}"), server(t))
	o := observed(t, tableFile(t, p.Run.Requests), "engine=sglang", "prefill.tokens_per_s=4000")
	if !slices.Contains(o.Check.Missed, "mean TTFT") || !warned(o, warn.CheckMissed) || !warned(o, warn.ServerChanged) {
		t.Errorf("it missed %q, with %v", o.Check.Missed, o.Warnings)
	}
	if rate := o.Deployment.Prefill.TokensPerS; rate != 4000 {
		t.Errorf("the rate that was given became %v", rate)
	}
}

// FuzzObserve takes a table past its reader, to the demand and the scenario.
func FuzzObserve(f *testing.F) {
	f.Add("0,10,5,200,a\n1,20,5,200,a\n1.5,20,,429,\n2,20,5,200,b\n")
	f.Add("0,1,1,200,\n0.001,99999,1,499,\n")
	f.Fuzz(func(t *testing.T, rows string) {
		sources := NewSources(time.Time{}, time.Time{}, nil, nil)
		err := sources.Read(t.Context(), save(t, "t.csv", "arrival_s,input_tokens,output_tokens,status,session\n"+rows))
		if err != nil {
			return
		}
		o := &Observation{}
		logged, _, err := sources.open(o)
		if err != nil || logged == nil {
			return
		}
		s, _, err := logged.describe(o.survey(logged), o)
		if err != nil {
			return
		}
		o.Traffic = s
		if _, err := scenarios.Parse("traffic.yaml", o.TrafficYAML()); err != nil {
			t.Errorf("%v\n%s", err, o.TrafficYAML())
		}
	})
}
