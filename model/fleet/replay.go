package fleet

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/fleet/internal/hpa"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
)

const (
	// scrapeEvery is as often as the controller looks. What it sees is one scrape old.
	scrapeEvery = hpa.SyncPeriod
	mostMoments = 288
)

// rule is a way to scale.
type rule struct {
	hpa.Rule
	signal signal
	window time.Duration // over which the signal is averaged
}

// replay is one draw of a scenario under a rule.
type replay struct {
	bench      *bench
	rule       rule
	controller hpa.Controller
	lost       bool
	// scrapes are the fleet at each multiple of scrapeEvery.
	scrapes []engine.Census
	// sent and good count the attempts of each part of the scenario, and those that were served in time.
	sent, good []float64
}

func (b *bench) newReplay(r rule) *replay {
	const fewest = 50 // attempts in a part
	parts := min(max(int(b.Size/fewest), 1), int(b.traffic.length/scrapeEvery)+1, mostMoments)
	return &replay{
		bench: b, rule: r, controller: hpa.Controller{Rule: r.Rule},
		sent: make([]float64, parts), good: make([]float64, parts),
	}
}

func (r *replay) setup() sim.Setup {
	targets := slo.Targets(r.bench.Scenario)
	return sim.Setup{Steer: r.steer, ExcusesLost: true, Trial: sim.Trial{Record: func(attempt *record.Request) {
		i := min(int(attempt.Sent/r.part()), len(r.sent)-1)
		if r.sent[i]++; targets.Met(attempt) || attempt.Warmup {
			r.good[i]++
		}
	}}}
}

func (r *replay) part() time.Duration {
	return max(r.bench.traffic.length, scrapeEvery) / time.Duration(len(r.sent))
}

func (r *replay) steer(now time.Duration, pool *engine.Engine) (next time.Duration) {
	pool.Advance(now)
	census := pool.Census()
	current := census.Ready + census.Starting
	if survive := r.bench.survive; survive > 0 && !r.lost && now >= r.bench.peak() {
		// Their Deployment starts others at once. Those that were starting anyway are lost with them.
		r.lost = true
		pool.Resize(now, engine.Resize{Replicas: max(census.Ready-survive, 1), Fail: true})
		pool.Resize(now, engine.Resize{Replicas: current})
	}
	if len(r.scrapes) > 0 && r.rule.Min < r.rule.Max {
		metric := r.mean(r.rule.signal, len(r.scrapes), r.rule.window)
		if desired := r.controller.Sync(now, current, metric); desired != current {
			pool.Resize(now, engine.Resize{Replicas: desired})
		}
	}
	r.scrapes = append(r.scrapes, pool.Census())
	return now + scrapeEvery
}

// mean is that of a signal over the window that ends before a scrape.
func (r *replay) mean(s signal, end int, window time.Duration) (mean float64) {
	scrapes := r.scrapes[max(end-max(int(window/scrapeEvery), 1), 0):end]
	for _, census := range scrapes {
		mean += s.read(census) / float64(len(scrapes))
	}
	return mean
}

// paid gives the replicas that cost money at each scrape, until the last request is sent.
func (r *replay) paid() []float64 {
	paid := make([]float64, min(len(r.scrapes), int(r.bench.traffic.length/scrapeEvery)+1))
	for i := range paid {
		c := r.scrapes[i]
		paid[i] = float64(c.Ready + c.Starting + c.Draining)
	}
	return paid
}

func (r *replay) meanReplicas() float64 {
	if len(r.scrapes) == 0 {
		return 0
	}
	return stat.Mean(r.paid(), nil)
}

func (r *replay) timeline() []Moment {
	moments, paid, part := make([]Moment, len(r.sent)), r.paid(), r.part()
	for i := range moments {
		m := Moment{At: (float64(i) + 0.5) * part.Seconds(), Rate: r.sent[i] / part.Seconds(), Goodput: 1}
		if r.sent[i] > 0 {
			m.Goodput = r.good[i] / r.sent[i]
		}
		if from := i * len(paid) / len(moments); from < len(paid) {
			m.Replicas = stat.Mean(paid[from:max((i+1)*len(paid)/len(moments), from+1)], nil)
		}
		moments[i] = m
	}
	return moments
}

// warnOfPeak looks for a stretch of a long scenario in which the best fleet falls far behind. An SLO is judged over
// the whole run, where a short stretch hides.
func (z *sizer) warnOfPeak(f *fleet) []record.Warning {
	const long, stretch, poor = 2 * time.Hour, 15 * time.Minute, 0.8
	b, d := f.bench, f.bench.withSpares(f.d)
	if b.traffic.length < long {
		return nil
	}
	r := b.newReplay(rule{})
	r.lost = true // so that none is lost again
	whole := b.Undergo(d, evaluate.Ordeal{Setup: r.setup(), Whole: true}).Summary.Goodput
	n := min(max(int(stretch/r.part()), 1), len(r.sent))
	shares := make([]float64, len(r.sent)-n+1)
	for i := range shares {
		shares[i] = math.Min((floats.Sum(r.good[i:i+n])+1)/(floats.Sum(r.sent[i:i+n])+1), 1)
	}
	worst := slices.Min(shares)
	if worst >= poor*whole {
		return nil
	}
	from := time.Duration(slices.Index(shares, worst)) * r.part()
	return []record.Warning{warn.PeakMissed.Newf(
		"the SLO is judged over the whole scenario, and for %s from %s only %s of attempts are served in time: "+
			"to hold it then too, size for that stretch alone",
		units.Duration((time.Duration(n) * r.part()).Round(time.Minute)), units.Duration(from.Round(time.Minute)),
		units.Share(worst))}
}
