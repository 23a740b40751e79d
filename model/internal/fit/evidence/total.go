package evidence

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/internal/totals"
	"github.com/spillway-llm/spillway/model/record"
)

// Total is a benchmark's totals as a Source. Its load is drawn once, as the totals
// describe it, and the figures of its replay are compared with theirs.
//
// The attempts of its Run carry the mean times, so that a Shape can be read off them.
type Total struct {
	Run
	stated *totals.Run

	weights []float64 // the real requests for which each attempt stands
	rows    []Row
	figures []statedFigure
}

type statedFigure struct {
	percentile, measured float64
	in                   func(*record.Summary) *float64
}

const (
	// leastWaves of a closed loop are drawn: the first, which arrives at once, the
	// last, which drains, and between them enough for the clients to drift apart.
	leastWaves = 4
	// saturated is the share of a cap on requests in flight from which a rate is held to it.
	saturated = 0.9
)

// NewTotal draws about size of the benchmark's requests, or all if they are fewer.
func NewTotal(stated *totals.Run, size int) *Total {
	t := &Total{stated: stated}
	clients := t.clients()
	n := min(stated.Requests, max(size, leastWaves*clients, leastWindow))
	t.Source = &record.Run{Meta: record.Meta{Name: stated.Name, Kind: record.Imported, Concurrency: clients}}
	t.Cut, t.stablePrompts = sim.MaxTime, true
	t.draw(n, clients)

	t.weights = make([]float64, n)
	for i := range t.weights {
		t.weights[i] = 1
		if between := n - 2*clients; clients <= i && i < n-clients {
			t.weights[i] = float64(stated.Requests-2*clients) / float64(between)
		}
	}
	t.addRows()
	return t
}

func (t *Total) latency() float64 {
	return t.stated.TTFTMean + t.stated.ITLMean*(t.stated.OutputTokens-1)
}

// clients is the size of the closed loop that the load amounts to, or 0 for an open one.
func (t *Total) clients() int {
	s := t.stated
	switch inFlight := s.Rate * t.latency(); {
	case s.Rate == 0 && s.Concurrency == 0:
		return s.Requests
	case s.Rate == 0 || inFlight >= saturated*float64(s.Concurrency):
		return min(s.Concurrency, s.Requests)
	}
	return 0
}

func (t *Total) draw(n, clients int) {
	s := t.stated
	random := rand.New(rand.NewPCG(uint64(s.Requests), uint64(s.InputTokens+s.OutputTokens)))
	prompts := lengths(random, n, s.InputTokens, s.InputSpread)
	outputs := lengths(random, n, s.OutputTokens, s.OutputSpread)
	t.Source.Requests, t.Attempts = make([]record.Request, n), make([]Attempt, n)
	var sent time.Duration
	for i := range t.Attempts {
		var gap time.Duration
		a := Attempt{Request: &t.Source.Requests[i], output: outputs[i], hit: -1}
		switch {
		case clients > 0:
			gap = duration(t.latency() / float64(clients)) // as in the steady state
		case s.Even:
			gap = duration(1 / s.Rate)
		default:
			gap = duration(random.ExpFloat64() / s.Rate)
		}
		if clients == 0 {
			a.anchor = anchor{after: lastSend, gap: gap}
		} else if i >= clients {
			a.anchor = anchor{after: end, nth: i - clients}
		}
		sent += gap
		*a.Request = record.Request{
			Seq: i, Sent: sent, TTFT: duration(s.TTFTMean), E2E: duration(s.TTFTMean + s.ITLMean*float64(a.output-1)),
			PromptTokens: prompts[i], OutputTokens: a.output, CachedTokens: -1,
		}
		if own := prompts[i] - s.SharedTokens; s.SharedTokens > 0 && own > 0 {
			a.Prompt = []record.Segment{{ID: 1, Tokens: s.SharedTokens}, {ID: uint64(2 + i), Tokens: own}}
		}
		a.Arrival = sent
		t.Attempts[i] = a
	}
}

// lengths are evenly spaced over their range and then shuffled, so that their mean is the stated one.
func lengths(random *rand.Rand, n int, mean, spread float64) []int {
	all := random.Perm(n)
	for i, place := range all {
		offset := 2*(float64(place)+0.5)/float64(n) - 1
		all[i] = max(int(math.Round(mean*(1+spread*offset))), 1)
	}
	return all
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// addRows gives the figures the weight that a run's rows of their kind have together.
// All are of one block, as totals cannot be cut into stretches.
func (t *Total) addRows() {
	const meanWeight = singlesWeight + blocksWeight + figureWeight
	s := t.stated
	add := func(kind Kind, weight, percentile, measured float64, in func(*record.Summary) *float64) {
		if measured > 0 {
			t.rows = append(t.rows, Row{Kind: kind, Weight: weight * weightOf(s.Requests)})
			t.figures = append(t.figures, statedFigure{percentile, measured, in})
		}
	}
	add(MeanTTFT, meanWeight, 0, s.TTFTMean, func(s *record.Summary) *float64 { return &s.TTFT.Mean })
	add(MeanDecode, meanWeight, 0, s.ITLMean, func(s *record.Summary) *float64 { return &s.ITL.Mean })
	add(MiddleTTFT, middleWeight, 0.5, s.TTFTP50, func(s *record.Summary) *float64 { return &s.TTFT.P50 })
	add(MiddleTTFT, middleWeight, 0.9, s.TTFTP90, func(s *record.Summary) *float64 { return &s.TTFT.P90 })
	add(MiddleTTFT, middleWeight, 0.95, s.TTFTP95, func(s *record.Summary) *float64 { return &s.TTFT.P95 })
	add(TailTTFT, figureWeight, 0.99, s.TTFTP99, func(s *record.Summary) *float64 { return &s.TTFT.P99 })
}

// Rows is part of Source.
func (t *Total) Rows() []Row { return t.rows }

// Span is part of Source.
func (*Total) Span(int) time.Duration { return 0 }

// Residuals is part of Source.
func (t *Total) Residuals(ctx context.Context, cfg engine.Config, into []float64) {
	t.Replayed(ctx, cfg, MeasuredHits, func(p *Replay) {
		for row, replayed := range t.figuresOf(p) {
			into[row] = logFigure(replayed, t.figures[row].measured)
		}
	})
}

// Compare returns the stated figures, and those that the residuals of its rows stand for.
func (t *Total) Compare(residuals []float64) (stated, replayed record.Summary) {
	n := t.stated.Requests
	stated = record.Summary{Requests: n, TTFT: record.Stats{Count: n}, ITL: record.Stats{Count: n}}
	replayed = stated
	for row, f := range t.figures {
		*f.in(&stated), *f.in(&replayed) = f.measured, f.measured*math.Exp(residuals[row])
	}
	return stated, replayed
}

// figuresOf returns the replay's value for each row.
func (t *Total) figuresOf(p *Replay) []float64 {
	n := len(p.Shadows)
	ttfts, itls, weights := make([]float64, n), make([]float64, n), append([]float64(nil), t.weights...)
	for i := range n {
		ttft, decode := p.timesOf(i)
		ttfts[i], itls[i] = ttft.Seconds(), decode.Seconds()/float64(max(t.Attempts[i].output-1, 1))
	}
	values, sorted := make([]float64, len(t.rows)), false
	for row, f := range t.figures {
		switch t.rows[row].Kind {
		case MeanTTFT:
			values[row] = stat.Mean(ttfts, weights)
		case MeanDecode:
			values[row] = stat.Mean(itls, t.weights)
		default:
			if !sorted {
				stat.SortWeighted(ttfts, weights)
				sorted = true
			}
			values[row] = stat.Quantile(f.percentile, stat.Empirical, ttfts, weights)
		}
	}
	return values
}
