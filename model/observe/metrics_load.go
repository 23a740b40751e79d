package observe

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/model/observe/internal/traffic"
	"github.com/spillway-llm/spillway/model/record"
)

// load is what is known of a piece's requests, step by step.
type load struct {
	steps   []loadStep
	waiting int // at the start
	lengths traffic.Lengths
	cv      float64 // of the gaps between arrivals
}

type loadStep struct {
	from, to time.Duration
	// arrived and answered are totals at its end.
	arrived, answered int
	// Those that it answered had these means, in tokens and in seconds.
	computed, cached, ttft, itl float64
}

func (p piece) load() load {
	l := load{lengths: traffic.LengthsOf(p.Fleet, p.steps), waiting: int(p.Backlog(p.span.From))}
	usual, counts := p.Prompts(p.span).Mean(), make([]float64, len(p.steps))
	arrived := l.waiting
	for i, span := range p.steps {
		const farthest = 5 // a step's tokens and first tokens are not counted at quite the same moments
		s := loadStep{from: span.From - p.span.From, to: span.To - p.span.From, answered: p.answeredBy(span.To)}
		s.arrived = max(s.answered+int(p.Backlog(span.To)), arrived)
		counts[i], arrived = float64(s.arrived-arrived), s.arrived

		prompt := min(max(cmp.Or(p.AnsweredPrompts(span).Mean(), usual), usual/farthest), usual*farthest)
		hitRate, _ := p.HitRate(span)
		s.computed, s.cached = prompt*(1-hitRate), prompt*hitRate
		s.ttft, s.itl = p.Tally(servers.TTFT, span).Mean(), p.ITL(p.span).Mean()
		if s.itl == 0 {
			s.itl = ratio(p.Increase(servers.StepMicros, p.span)/1e6, p.Increase(servers.Steps, p.span))
		}
		if s.ttft == 0 {
			s.ttft = ratio(p.Increase(servers.PassMicros, p.span)/1e6, p.Answered(p.span))
		}
		l.steps = append(l.steps, s)
	}
	l.cv = math.Sqrt(traffic.Dispersion(counts))
	return l
}

// draw makes requests that have each step's totals.
func (l load) draw(seed uint64) []record.Request {
	random := rand.New(rand.NewPCG(seed, 4))
	n := l.steps[len(l.steps)-1].arrived
	requests := make([]record.Request, n)
	prompts, outputs := shuffled(l.lengths.New, n, random), shuffled(l.lengths.Outputs, n, random)
	gaps := distuv.Gamma{Alpha: 1 / (l.cv * l.cv), Beta: 1, Src: random}
	arrived, answered := l.waiting, 0
	for i, s := range l.steps {
		// Gamma gaps that must add up to the step are Dirichlet: with a CV of 1, arrivals at uniform times.
		times := make([]float64, s.arrived-arrived+1)
		for j := range times {
			times[j] = gaps.Rand() + math.SmallestNonzeroFloat32
		}
		floats.CumSum(times, times)
		for j := arrived; j < s.arrived; j++ {
			requests[j].Sent = s.from + time.Duration(times[j-arrived]/times[len(times)-1]*float64(s.to-s.from))
		}
		if i == len(l.steps)-1 {
			s.answered = n // those still waiting are like the last
		}
		scale := ratio(s.computed*float64(s.answered-answered), floats.Sum(prompts[answered:max(s.answered, answered)]))
		for j := answered; j < s.answered; j++ {
			s.fill(&requests[j], prompts[j]*scale, outputs[j])
		}
		arrived, answered = s.arrived, max(s.answered, answered)
	}
	return requests
}

func (s *loadStep) fill(r *record.Request, computed, output float64) {
	const leastTTFT = 1e-3
	r.CachedTokens, r.OutputTokens = int(s.cached), max(int(math.Round(output)), 1)
	r.PromptTokens = r.CachedTokens + max(int(math.Round(computed)), 1)
	// Its times are only a guide for the first guess, in which a longer prompt took longer.
	r.TTFT = time.Duration(max(s.ttft*ratio(computed, s.computed), leastTTFT) * float64(time.Second))
	r.E2E = r.TTFT + time.Duration(s.itl*float64(r.OutputTokens-1)*float64(time.Second))
}

// shuffled takes n evenly spaced quantiles, in a random order.
func shuffled(quantiles []float64, n int, random *rand.Rand) []float64 {
	values := make([]float64, n)
	for i, place := range random.Perm(n) {
		values[i] = quantiles[(2*place+1)*len(quantiles)/(2*n)]
	}
	return values
}
