package engine

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

const ms = time.Millisecond

// outcome is what one request's client saw.
type outcome struct {
	First, End time.Duration
	Kind       EventKind
	Cause      Cause
	Cached     int
	Host       int
	Tokens     int
	ends       int
}

type arrival struct {
	at, hangUp time.Duration
	prompt     []Segment
	output     int
}

func distinct(id, tokens int) []Segment { return []Segment{{ID: uint64(1000 + id), Tokens: tokens}} }

// play runs arrivals, which are in order of time, and checks the invariants at
// every event.
func play(t *testing.T, cfg Config, arrivals []arrival) ([]outcome, Load) {
	t.Helper()
	out := make([]outcome, len(arrivals))
	var last time.Duration
	e := New(cfg, func(ev Event) {
		o := &out[ev.Request.Tag]
		if ev.At < last || o.ends > 0 {
			t.Fatalf("event %+v after %v, with %d ends so far", ev, last, o.ends)
		}
		last = ev.At
		switch ev.Kind {
		case FirstToken:
			o.First, o.Cached, o.Host = ev.At, ev.Request.CachedTokens, ev.Request.HostTokens
			o.Tokens++
		case Token:
			o.Tokens++
		default:
			o.End, o.Kind, o.Cause = ev.At, ev.Kind, ev.Cause
			o.ends++
		}
	})
	var script timers
	requests := make([]Request, len(arrivals))
	for i, a := range arrivals {
		requests[i] = Request{Prompt: a.prompt, OutputTokens: a.output, Tag: i}
		for _, s := range a.prompt {
			requests[i].PromptTokens += s.Tokens
		}
		script.push(timer{at: a.at, request: &requests[i]})
		if a.hangUp > 0 {
			script.push(timer{at: a.at + a.hangUp, request: &requests[i], kind: hangUpSeen})
		}
	}
	for at, busy := e.Next(); busy || len(script.heap) > 0; at, busy = e.Next() {
		if busy && (len(script.heap) == 0 || at <= script.heap[0].at) {
			e.Advance(at)
		} else if s := script.pop(); s.kind == hangUpSeen {
			e.Cancel(s.at, s.request)
		} else {
			e.Submit(s.at, s.request)
		}
		for _, w := range e.workers {
			checkWorker(t, w)
		}
	}
	for i, o := range out {
		if o.ends != 1 {
			t.Fatalf("request %d ended %d times; stage %d", i, o.ends, requests[i].stage)
		}
	}
	if l := e.Load(); l.Waiting+l.Running+l.UsedTokens+l.Reserving+l.Transferring != 0 {
		t.Fatalf("left over when idle: %+v", l)
	}
	return out, e.Load()
}

func checkWorker(t *testing.T, w *worker) {
	t.Helper()
	c := &w.cache
	var device, host, pinned int
	for _, n := range c.nodes {
		if n.locks > 0 {
			pinned, device, host = pinned+n.device, device+n.device, host+n.host
		}
	}
	for _, l := range []*lru{&c.idle, &c.hostOnly} {
		for n := l.oldest(); n != nil && n != &l.root; n = n.next {
			device, host = device+n.device, host+n.host
		}
	}
	if device != c.device || host != c.host || pinned != c.pinned || c.private < 0 || c.host > c.hostCapacity {
		t.Fatalf("tree holds %d/%d/%d, counters say %d/%d/%d, private %d", device, host, pinned, c.device, c.host, c.pinned, c.private)
	}
	if !w.current.built && len(w.queue)+len(w.inbox)+w.running > 0 {
		t.Fatal("the rank idles while work waits")
	}
}

func randomCase(rng *rand.Rand) (Config, []arrival) {
	maybe := func(n int) int { return rng.IntN(2) * (1 + rng.IntN(n)) }
	cfg := Config{
		Scheduler: Scheduler(rng.IntN(3)), Overlap: rng.IntN(2) == 0, LPM: rng.IntN(4) == 0,
		Costs: Costs{
			Latency: float64(maybe(5)) * 1e-3, Pass: 2e-3, Token: 1e-4, Attention: 1e-8, HostLoad: 1e-6,
			Step: float64(maybe(10)) * 1e-3, StepToken: float64(maybe(3)) * 1e-7, Transfer: 5e-3,
		},
		ChunkTokens: 128 << rng.IntN(5), PrefillRequests: maybe(3), MaxRunning: maybe(12), MaxQueued: maybe(20),
		WaitingTimeout: time.Duration(maybe(3000)) * ms, AbortPoll: time.Duration(maybe(500)) * ms,
		DeviceTokens: 1500 * maybe(6), PageTokens: 16 * maybe(2), HostTokens: 2000 * maybe(8), WritePolicy: WritePolicy(rng.IntN(3)),
		Replicas: maybe(3), Ranks: maybe(2), MaxInFlight: 10 * maybe(4), MaxBacklogTokens: 5000 * maybe(4),
		Router:      Router{Routing(rng.IntN(3)), maybe(30), float64(maybe(4)), maybe(10), time.Duration(maybe(900)) * ms},
		DecodeRanks: maybe(2) * rng.IntN(2), DecodeTokens: 2000 * maybe(4),
	}
	if rng.IntN(3) == 0 {
		cfg.OutputReserve = new(rng.Float64())
	}
	var at time.Duration
	arrivals := make([]arrival, 120)
	for i := range arrivals {
		at += time.Duration(maybe(200)) * ms
		group := rng.IntN(8)
		prompt := append([]Segment{{ID: uint64(group), Tokens: 100 + 90*group}}, distinct(i, 1+rng.IntN(900))...)
		arrivals[i] = arrival{at, time.Duration(maybe(2000)*rng.IntN(2)) * ms, prompt, 1 + rng.IntN(300)}
	}
	return cfg, arrivals
}

func TestInvariantsOnRandomServers(t *testing.T) {
	retractions := 0
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			cfg, arrivals := randomCase(rand.New(rand.NewPCG(seed, 1)))
			first, load := play(t, cfg, arrivals)
			retractions += load.Retractions
			if again, _ := play(t, cfg, arrivals); !reflect.DeepEqual(first, again) {
				t.Error("the same input gave another result")
			}
		})
	}
	if retractions == 0 {
		t.Error("no case ran out of KV")
	}
}

func TestClosedFormDecodeEqualsStepping(t *testing.T) {
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 2))
		_, arrivals := randomCase(rng)
		cfg := Config{
			Scheduler: Scheduler(seed % 3), Overlap: seed%2 == 0, ChunkTokens: 512, MaxRunning: 16, DeviceTokens: 9000,
			Costs: Costs{Token: 1.0371e-4, Step: 3.1419e-3, StepRequest: 1.013e-4, StepToken: 1.0007e-7},
		}
		fast, _ := play(t, cfg, arrivals)
		cfg.EveryToken = true
		slow, _ := play(t, cfg, arrivals)
		for i, f := range fast {
			s := slow[i]
			if (f.First-s.First).Abs() > ms/10 || (f.End-s.End).Abs() > ms/10 || s.Kind == Finished && s.Tokens != arrivals[i].output {
				t.Fatalf("seed %d, request %d: closed form %+v, stepping %+v", seed, i, f, s)
			}
		}
	}
}

func TestScheduling(t *testing.T) {
	costs := Costs{Token: 1.0 / 1024, Step: 0.125} // 1,024 tokens take a second
	two := []arrival{{0, 0, distinct(0, 1024), 5}, {500 * ms, 0, distinct(1, 1024), 1}}
	shared := []Segment{{ID: 1, Tokens: 1024}}
	for name, c := range map[string]struct {
		cfg         Config
		arrivals    []arrival
		first, ends []int // ms
	}{
		"prefill stalls decode":             {Config{}, two, []int{1000, 2000}, []int{2500, 2000}},
		"overlap runs the step built ahead": {Config{Overlap: true}, two, []int{1000, 2125}, []int{2500, 2125}},
		"vLLM decodes during prefill":       {Config{Scheduler: VLLM}, two, []int{1000, 2000}, []int{2375, 2000}},
		"one slot":                          {Config{MaxRunning: 1}, two, []int{1000, 2500}, []int{1500, 2500}},
		"KV for one":                        {Config{DeviceTokens: 2000}, two, []int{1000, 2500}, []int{1500, 2500}},
		"PD keeps decode apart": {Config{DecodeRanks: 1, MaxQueued: 1}, append(two[:2:2], arrival{500 * ms, 0, distinct(2, 1024), 1}),
			[]int{1125, 3000, 3000}, []int{1500, 3000, 3000}},
		"one batch shares nothing": {Config{}, []arrival{{0, 0, distinct(0, 1024), 1}, {1 * ms, 0, shared, 1}, {2 * ms, 0, shared, 1}},
			[]int{1000, 3000, 3000}, []int{1000, 3000, 3000}},
		"a hang-up seen late still costs prefill": {Config{AbortPoll: 4 * time.Second, PrefillRequests: 1},
			[]arrival{{0, 0, distinct(0, 1024), 1}, {0, 100 * ms, distinct(1, 1024), 1}, {0, 0, distinct(2, 1024), 1}},
			[]int{1000, 0, 3000}, []int{1000, 2000, 3000}},
		"waiting time-out": {Config{MaxRunning: 1, WaitingTimeout: 200 * ms}, two, []int{1000, 0}, []int{1500, 1250}},
	} {
		c.cfg.Costs = costs
		got, _ := play(t, c.cfg, c.arrivals)
		for i, o := range got {
			if o.First != time.Duration(c.first[i])*ms || o.End != time.Duration(c.ends[i])*ms {
				t.Errorf("%s: request %d has first token at %v and ends at %v, want %d and %d ms", name, i, o.First, o.End, c.first[i], c.ends[i])
			}
		}
	}
}

func TestLimitsOnABurst(t *testing.T) {
	var burst []arrival
	for i := range 20 {
		burst = append(burst, arrival{prompt: distinct(i, 1000), output: 4})
	}
	for cause, c := range map[Cause]struct {
		cfg      Config
		admitted int
	}{
		QueueFull:    {Config{MaxQueued: 4, Ranks: 2}, 10}, // each rank runs one and queues four
		InFlightFull: {Config{Scheduler: VLLM, MaxInFlight: 4, Ranks: 2}, 4},
		BacklogFull:  {Config{Scheduler: VLLM, MaxBacklogTokens: 2500}, 3},
		RouterFull:   {Config{Replicas: 3, Router: Router{MaxConcurrent: 4, QueueSize: 2}}, 6},
		TooLong:      {Config{DeviceTokens: 1000}, 0},
	} {
		c.cfg.Costs = Costs{Token: 1e-3, Step: 1e-2}
		got, _ := play(t, c.cfg, burst)
		refused := 0
		for _, o := range got {
			if o.Cause == cause {
				refused++
			}
		}
		if refused != len(burst)-c.admitted {
			t.Errorf("cause %d refused %d of %d, want %d admitted", cause, refused, len(burst), c.admitted)
		}
	}
}

func TestHostTierCapacity(t *testing.T) {
	// Prompts of 100 tokens are read twice in a cycle, so all hit or none does.
	hits := func(policy WritePolicy, prompts int) (n int) {
		var arrivals []arrival
		for i := range 2 * prompts {
			arrivals = append(arrivals, arrival{at: time.Duration(i) * time.Second, prompt: distinct(i%prompts, 100), output: 1})
		}
		got, _ := play(t, Config{Costs: Costs{Token: 1e-3}, DeviceTokens: 400, HostTokens: 1000, WritePolicy: policy}, arrivals)
		for _, o := range got {
			n += o.Host / 99
		}
		return n
	}
	if fit, over := hits(WriteThrough, 10), hits(WriteThrough, 11); fit != 10 || over != 0 {
		t.Errorf("write_through holds the host's size: got %d hits of 10 and %d of 11", fit, over)
	}
	if n := hits(WriteBack, 12); n == 0 {
		t.Error("write_back should hold more than the host alone")
	}
	if n := hits(WriteSelective, 10); n != 0 {
		t.Errorf("selective copied %d prompts that were used once", n)
	}
}
