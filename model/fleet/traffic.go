package fleet

import (
	"cmp"
	"errors"
	"math"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// sampleRequests are enough to compare kinds of fleet on. A scenario of up to twice as many is its own sample.
	sampleRequests = 20_000
	// A sample of fewer users needs fewestSampled replicas to tell fleets apart. One that is also cut to the peak
	// keeps sampleReplicas, and lasts at least shortestSample, so that queues build and caches fill.
	fewestSampled, sampleReplicas = 3, 16
	shortestSample                = 10 * time.Minute

	mostParts = 2048
	// peakShare is how much of a scenario counts as its peak.
	peakShare = 0.05
)

// traffic is what a scenario sends to servers that never keep it waiting.
type traffic struct {
	// few is the scenario with no more users than show what its requests are like.
	few *scenarios.Scenario
	// The rest is scaled to the whole scenario.
	requests float64
	means    evaluate.Workload
	longest  int           // prompt
	length   time.Duration // until the last send
	lasting  time.Duration // the time that a mean request takes
	// tokens are those to compute, in each part of the time.
	tokens []float64
	part   time.Duration
	// shares are those of each stream in them.
	shares map[string]float64
}

func measureTraffic(e *evaluate.Evaluator, s *scenarios.Scenario, d *deploy.Deployment) (*traffic, error) {
	growth := growthOf(s)
	fewer := min(growth, math.Ceil(growth*sampleRequests/float64(max(s.Size(), 1))))
	t := &traffic{few: atGrowth(s, fewer), part: 100 * time.Millisecond, shares: map[string]float64{}}
	var computed, squared, conversations float64
	alone := sim.Alone(e.Context(), t.few, d, func(r *record.Request) bool {
		fresh := float64(r.PromptTokens - r.CachedTokens)
		t.add(r, fresh)
		computed, squared = computed+fresh, squared+fresh*fresh
		if r.Turn == 0 {
			conversations++
		}
		return t.requests*growth/fewer <= mostRequests
	})
	n := t.requests
	switch t.requests *= growth / fewer; {
	case t.requests > mostRequests:
		return nil, errTooLarge
	case alone.Requests == 0:
		return nil, cmp.Or(e.Err(), errors.New("the scenario sends no requests: raise its load, rates or durations"))
	}
	_, lacking := evaluate.Unmeasured(slo.Judge(s, &alone))
	t.lasting = time.Duration(alone.E2E.Mean * float64(time.Second))
	t.means = evaluate.Workload{
		Evaluator: e, Targets: evaluate.TargetsOf(s), Measurable: !lacking, Turns: n / max(conversations, 1),
		PromptTokens: float64(alone.PromptTokens) / float64(alone.Requests),
		OutputTokens: float64(alone.OutputTokens) / float64(alone.Requests),
		NewTokens:    computed / n, Deviation: math.Sqrt(max(0, squared/n-computed*computed/n/n)),
	}
	total := floats.Sum(t.tokens)
	for stream := range t.shares {
		t.shares[stream] /= total
	}
	floats.Scale(growth/fewer, t.tokens)
	return t, e.Err()
}

func (t *traffic) add(r *record.Request, fresh float64) {
	t.requests++
	t.longest, t.length = max(t.longest, r.PromptTokens), max(t.length, r.Sent)
	for r.Sent/t.part >= mostParts {
		joined := make([]float64, (len(t.tokens)+1)/2)
		for i, tokens := range t.tokens {
			joined[i/2] += tokens
		}
		t.tokens, t.part = joined, 2*t.part
	}
	for int(r.Sent/t.part) >= len(t.tokens) {
		t.tokens = append(t.tokens, 0)
	}
	t.tokens[r.Sent/t.part] += fresh + float64(r.OutputTokens)
	t.shares[r.Stream] += fresh + float64(r.OutputTokens)
}

// sums gives the tokens of each stretch that lasts so long, by the part in which it starts.
func (t *traffic) sums(length time.Duration) []float64 {
	n := min(max(int(length/t.part), 1), len(t.tokens))
	sums := make([]float64, len(t.tokens)-n+1)
	for i := range sums {
		sums[i] = floats.Sum(t.tokens[i : i+n])
	}
	return sums
}

// busiest is when the stretch of that length with the most tokens starts.
func (t *traffic) busiest(length time.Duration) time.Duration {
	return time.Duration(floats.MaxIdx(t.sums(length))) * t.part
}

func (t *traffic) peakLength() time.Duration { return time.Duration(peakShare * float64(t.length)) }

// demand is the requests a second that a fleet must serve, so that no backlog outlasts the tightest target. The
// shortest stretches are left out, as a p99 forgives them.
func (t *traffic) demand() (perSecond float64) {
	wait := cmp.Or(t.means.Targets.Waits().Tightest(), t.lasting.Seconds())
	for length := max(t.peakLength()/4, t.part); length <= 2*max(t.length, t.part); length *= 2 {
		requests := floats.Max(t.sums(length)) / (t.means.NewTokens + t.means.OutputTokens)
		perSecond = max(perSecond, requests/(min(length, t.length).Seconds()+wait))
	}
	return perSecond
}

func growthOf(s *scenarios.Scenario) float64 { return cmp.Or(s.Growth, 1) }

func atGrowth(s *scenarios.Scenario, growth float64) *scenarios.Scenario {
	grown := *s
	grown.Growth = growth
	return &grown
}

// sampleOf is a bench with about sampleRequests: first for fewer users, and then for the peak alone.
func (z *sizer) sampleOf(whole *bench, d *deploy.Deployment) *bench {
	t, excess := z.traffic, whole.Size/sampleRequests
	if excess <= 2 {
		return whole
	}
	growth := growthOf(whole.Scenario)
	replicas := float64(whole.guess(d))
	fewer := growth / max(1, min(excess, replicas/sampleReplicas))
	if replicas/fewestSampled >= excess/2 { // it can keep all of the time, and with that the caches' history
		fewer = growth / min(excess, replicas/fewestSampled)
	}
	if fewer > 1/2.0 {
		fewer = min(math.Ceil(fewer), growth) // a fraction of a trace is a noisier sample
	}
	s, size := atGrowth(whole.Scenario, fewer), whole.Size*fewer/growth

	const lives, warmupShare = 20, 5
	length := max(time.Duration(float64(t.length)*sampleRequests/size), shortestSample, lives*t.lasting)
	if length < t.length/2 {
		from := t.busiest(length)
		size *= t.sums(length)[from/t.part] / floats.Sum(t.tokens)
		s = s.During(from, from+length)
		s.Warmup = from + length/warmupShare
	} else if fewer == growth {
		return whole
	}
	return z.newBench(s, size)
}
