package sim

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// MaxTime is far beyond any real run, and far below the clock's overflow.
	MaxTime = 20 * 365 * 24 * time.Hour
	never   = time.Duration(math.MaxInt64)

	// eventsBetweenLooks at the context take about a millisecond.
	eventsBetweenLooks = 4096
)

var (
	errEndless = errors.New("a closed loop has no end on a server that takes no time: " +
		"set prefill.tokens_per_s and decode.step, or give the stream a count")
	errTooLong = errors.New("the simulation passed 20 years: check the deployment's costs and the scenario's durations")
)

// Simulate runs one draw of s on d in virtual time, on the calling goroutine.
func Simulate(ctx context.Context, s *scenarios.Scenario, d *deploy.Deployment, t Trial) (*Result, error) {
	return Run(ctx, s, d, Setup{Trial: t})
}

// Run is Simulate, for a Setup.
func Run(ctx context.Context, s *scenarios.Scenario, d *deploy.Deployment, t Setup) (*Result, error) {
	cfg, err := d.EngineConfig()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(s.Streams, func(st scenarios.Stream) bool { return endless(&st, &cfg) }) {
		return nil, errEndless
	}
	cfg.Seed, cfg.StablePrompts = t.Seed, true
	if t.Uncertain {
		perturb(d, &cfg, t.Seed, t.Slow)
	}
	sim := &simulation{
		scenario: s, deployment: d, setup: t,
		driver: s.Start(scenarios.Draw{Seed: t.Seed}), tally: record.NewTally(slo.Targets(s)),
		tenants: tenantsOf(s, d), hostLoad: cfg.Costs.HostLoad,
	}
	sim.startPools(cfg)
	if err := sim.run(ctx); err != nil {
		return nil, err
	}
	return sim.result(), nil
}

// endless reports whether only time ends a stream, in which no time passes.
func endless(stream *scenarios.Stream, cfg *engine.Config) bool {
	a, c := &stream.Arrivals, &cfg.Costs
	timed := a.Concurrency > 0 && a.Duration > 0 && a.Count == 0
	thinks := stream.Turns > 1 && stream.Think > 0
	seconds := c.Latency + c.Intake + c.Tokenize + c.Time(engine.Work{NewTokens: 1, Decoding: 1, DecodeContext: 1})
	if cfg.DecodeRanks > 0 {
		seconds += c.Transfer + c.TransferToken
	}
	return timed && !thinks && seconds == 0
}

// simulation joins a scenario's clients to an engine.
type simulation struct {
	scenario   *scenarios.Scenario
	deployment *deploy.Deployment
	driver     *scenarios.Driver
	pools      []*engine.Engine // the shared one first
	tally      *record.Tally
	setup      Setup
	tenants    []tenant // by stream; nil if there is no gateway
	hostLoad   float64  // seconds for a token

	flights   []*flight // by engine.Request.Tag
	spare     []*flight
	deadlines []deadline // in order
	sent      int
	scratch   record.Request
	refusals  map[engine.Cause]servers.Refusal

	longestPrompt int
	wasted        int64
	recovery      recovery
}

// deadline is when a client gives up, unless it has had a token.
type deadline struct {
	at     time.Duration
	flight *flight
	seq    int
}

func (d deadline) pending() bool {
	return d.flight.seq == d.seq && d.flight.attempt != nil && !d.flight.started
}

func (s *simulation) run(ctx context.Context) error {
	steering := never
	if s.setup.Steer != nil {
		steering = 0
	}
	for events := 0; ; events++ {
		if events%eventsBetweenLooks == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		pool, inside := s.nextInside()
		expiring, sending := s.nextDeadline(), orNever(s.driver.Peek())
		now := min(inside, expiring, sending, s.nextGatewayTimeout())
		switch {
		case now == never:
			return nil
		case now > MaxTime:
			return errTooLong
		case s.setup.watch != nil:
			s.setup.watch.look(now, s)
		}
		switch {
		case steering < now:
			now, steering = steering, s.setup.Steer(steering, s.pools[0])
		case now == inside:
			pool.Advance(now)
		case now == expiring:
			s.abandon(now, s.deadlines[0].flight)
		case now == sending:
			s.send(now, s.driver.Pop())
		}
		s.serveGateway(now)
	}
}

func orNever(at time.Duration, ok bool) time.Duration {
	if !ok {
		return never
	}
	return at
}

func (s *simulation) nextDeadline() time.Duration {
	for ; len(s.deadlines) > 0; s.deadlines = s.deadlines[1:] {
		if d := s.deadlines[0]; d.pending() {
			return d.at
		}
	}
	return never
}

func (s *simulation) result() *Result {
	r := &Result{Summary: s.tally.Summary(), Work: s.work(), longestPrompt: s.longestPrompt}
	r.Summary.Kind = record.Predicted
	return r
}

// recovery times how long the server takes to clear its backlog, once a client has
// given up or been turned away.
type recovery struct {
	backlog  int // attempts in the server with no first token yet
	troubled bool
	since    time.Duration
	longest  time.Duration
}

func (r *recovery) trouble(now time.Duration) {
	if !r.troubled && r.backlog > 0 {
		r.troubled, r.since = true, now
	}
}

func (r *recovery) leave(now time.Duration) {
	if r.backlog--; r.backlog == 0 && r.troubled {
		r.troubled, r.longest = false, max(r.longest, now-r.since)
	}
}
