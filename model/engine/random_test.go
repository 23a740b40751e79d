package engine

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// maybe is 0 half of the time, and otherwise up to n.
func (d dice) maybe(n int) int { return d.IntN(2) * (1 + d.IntN(n)) }

func (d dice) maybeMS(n int) time.Duration { return time.Duration(d.maybe(n)) * ms }

func (d dice) server() Config {
	cfg := Config{
		Scheduler: Scheduler(d.IntN(3)), Overlap: d.oneIn(2), LPM: d.oneIn(4), AcceptLength: 0.9 * float64(d.maybe(4)),
		Costs: Costs{
			Latency: float64(d.maybe(5)) * 1e-3, Pass: 2e-3, Token: 1e-4, Attention: 1e-8, HostLoad: 1e-6,
			Step: float64(d.maybe(10)) * 1e-3, StepToken: float64(d.maybe(3)) * 1e-7, Transfer: 5e-3,
			Intake: float64(d.maybe(3)) * 4e-3, HeldSteps: float64(d.maybe(3)), Floor: float64(d.maybe(3)) * 1e-2,
			StepRoot: float64(d.maybe(2)) * 1e-3,
		},
		ChunkTokens: 128 << d.IntN(5), PrefillRequests: d.maybe(3), MaxRunning: d.maybe(12), MaxQueued: d.maybe(20),
		WaitingTimeout: d.maybeMS(3000), AbortPoll: d.maybeMS(500),
		Priorities: d.oneIn(2), NoPreemption: d.oneIn(4), PreemptionGap: d.maybe(2),
		DeviceTokens: 1500 * d.maybe(6), PageTokens: 16 * d.maybe(2),
		HostTokens: 2000 * d.maybe(8), WritePolicy: WritePolicy(d.IntN(3)),
		Replicas: d.maybe(3), Ranks: d.maybe(3), LockStep: d.oneIn(2), APIProcesses: d.maybe(2),
		MaxInFlight: 5 * d.maybe(8), MaxBacklogTokens: 5000 * d.maybe(4), Router: d.router(), Startup: d.maybeMS(900),
		DecodeRanks: 2 * d.maybe(2), DecodeDP: d.maybe(2), DecodeLockStep: d.oneIn(2), DecodeMaxRunning: d.maybe(6),
		DecodeTokens: 1500 * d.maybe(4), DecodeReserved: d.maybe(100),
		BootstrapTimeout: d.maybeMS(2000), TransferTimeout: d.maybeMS(2000), EveryToken: d.oneIn(8),
	}
	if d.oneIn(3) {
		cfg.OutputReserve = new(d.Float64())
	}
	if d.oneIn(4) { // no server has just these, but a profile may
		cfg.Traits = Traits(d.IntN(int(2 * spareDecodeSlots)))
	}
	for i := range d.maybe(4) {
		cfg.Resizes = append(cfg.Resizes, Resize{time.Duration(i+1) * 1111 * ms, d.maybe(4), d.maybe(3), d.oneIn(2)})
	}
	return cfg
}

func (d dice) router() Router {
	r := Router{
		Routing: Routing(d.IntN(5)), RoutesDecode: d.oneIn(2),
		MaxConcurrent: d.maybe(30), RefillPerS: float64(d.maybe(4)), HardCap: d.oneIn(2),
		QueueSize: d.maybe(10), QueueTimeout: d.maybeMS(900),
		MaxPrefilling: d.maybe(4), PrefillQueueSize: d.maybe(9), PrefillQueueTimeout: d.maybeMS(900),
	}
	if d.oneIn(2) {
		r.Balance = polling
		r.Balance.PollEvery = 500 * ms
	}
	if d.oneIn(2) {
		some := CausesWhere(func(Cause) bool { return !d.oneIn(3) })
		r.Retry = Retry{some, 1 + d.IntN(4), 50 * ms, time.Second, 1.5, 0.2, d.oneIn(2)}
		r.Breaker = Breaker{some, d.maybe(5), 2, 300 * ms, d.oneIn(2)}
	}
	return r
}

func (d dice) load() []arrival {
	var at time.Duration
	arrivals := make([]arrival, 120)
	for i := range arrivals {
		at += d.maybeMS(200)
		group := d.IntN(8)
		a := arrival{
			at: at, hangUp: d.maybeMS(2000) * time.Duration(d.IntN(2)), output: 1 + d.IntN(300), priority: d.maybe(4),
			prompt: append([]Segment{{ID: uint64(group), Tokens: 100 + 90*group}}, distinct(i, 1+d.IntN(900))...),
		}
		if d.oneIn(2) {
			a.limit = a.output + d.maybe(500)
		}
		arrivals[i] = a
	}
	return arrivals
}

func TestInvariantsOnRandomServers(t *testing.T) {
	retractions, seen := 0, map[Cause]bool{}
	for seed := range uint64(600) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(seed, 1))}
			cfg, arrivals := d.server(), d.load()
			first, load := play(t, cfg, arrivals)
			if again, _ := play(t, cfg, arrivals); !reflect.DeepEqual(first, again) {
				t.Error("the same input gave another result")
			}
			retractions += load.Retractions
			for _, o := range first {
				seen[o.Cause] = true
			}
		})
	}
	if missed := CausesWhere(func(c Cause) bool { return !seen[c] }); retractions == 0 || missed != 0 {
		t.Errorf("the cases had %d retractions, and missed the causes %b", retractions, missed)
	}
}

// Stretches of decode steps and of prefill chunks must give what single passes do.
func TestClosedFormEqualsStepping(t *testing.T) {
	for seed := range uint64(96) {
		d := dice{rand.New(rand.NewPCG(seed, 2))}
		arrivals := d.load()
		cfg := Config{
			Scheduler: Scheduler(seed % 3), Overlap: d.oneIn(2), ChunkTokens: 64 << d.IntN(4), MaxRunning: 16,
			DeviceTokens: 9000, Ranks: 1 + d.IntN(2), LockStep: true, Priorities: d.oneIn(3), NoPreemption: true,
			DecodeRanks: d.IntN(4) / 3, DecodeReserved: 10,
			Costs: Costs{
				Token: 1.0371e-4, Attention: 1.013e-8, Step: 3.1419e-3, StepRequest: 1.013e-4, StepToken: 1.0007e-7,
			},
		}
		fast, _ := play(t, cfg, arrivals)
		cfg.EveryToken = true
		slow, _ := play(t, cfg, arrivals)
		for i, f := range fast {
			s := slow[i]
			sameTimes := (f.First-s.First).Abs() <= ms/10 && (f.End-s.End).Abs() <= ms/10
			if !sameTimes || f.Computed != s.Computed || s.Kind == Finished && s.Tokens != arrivals[i].output {
				t.Errorf("seed %d, request %d: closed form %+v, stepping %+v", seed, i, f, s)
				break
			}
		}
	}
}
