package evidence

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/record"
)

// Reading is what a server's metrics gave for a stretch of time. Its times are means in seconds, and 0 if unknown.
type Reading struct {
	// From and To bound it on the clock of the draws.
	From, To time.Duration
	// First and End number the requests, in order of arrival, that got their first token in it.
	First, End int

	TTFT, E2E float64
	// ITL is of the tokens that came within it, whoever's they were.
	ITL float64
}

// Quantile is a share of the requests, and the TTFT in seconds that they did not pass. A histogram
// gives these exactly at its bounds, and anywhere else only by a guess.
type Quantile struct{ Share, TTFT float64 }

// Metered is a spell of which only metrics are known.
//
// They say how many requests came between two scrapes, and with how many tokens, but not when. So the
// load is drawn several times over with those totals, and the figures of the replays are averaged.
type Metered struct {
	draws     []Run
	readings  []Reading
	quantiles []Quantile // of all the readings' requests
	rows      []Row
	figures   []meteredFigure
}

// meteredFigure is a row's measured value, and where a replay has its own.
type meteredFigure struct {
	measured float64
	of       func(*meterings) float64
}

// meterings are the sums of the replays: by reading, and last for them all.
type meterings struct {
	ttft, e2e, itl []mean
	ttfts          []float64 // sorted
}

type mean struct{ sum, count float64 }

func (m *mean) add(sum, count float64) { m.sum, m.count = m.sum+sum, m.count+count }
func (m mean) value() float64          { return m.sum / max(m.count, 1e-9) }

// NewMetered takes draws of one load, and consecutive readings. Requests before those only fill the server.
func NewMetered(name string, draws [][]record.Request, readings []Reading, quantiles []Quantile) *Metered {
	m := &Metered{readings: readings, quantiles: quantiles}
	for _, requests := range draws {
		m.draws = append(m.draws, openLoop(name, requests))
	}
	if len(readings) > 0 {
		m.addRows()
	}
	return m
}

// addRows makes each reading a block. Together they have the weight of a run's single rows and its blocks.
func (m *Metered) addRows() {
	all, weight := len(m.readings), weightOf(m.readings[len(m.readings)-1].End-m.readings[0].First)
	add := func(kind Kind, block int, share, measured float64, of func(*meterings) float64) {
		if measured > 0 {
			m.rows = append(m.rows, Row{kind, block, share * weight})
			m.figures = append(m.figures, meteredFigure{measured, of})
		}
	}
	var ttft, itl mean
	for i, r := range m.readings {
		add(MeanTTFT, i, 0, r.TTFT, func(s *meterings) float64 { return s.ttft[i].value() })
		if r.TTFT > 0 {
			ttft.add(r.TTFT*float64(r.End-r.First), float64(r.End-r.First))
		} else {
			add(MeanDecode, i, 0, r.E2E, func(s *meterings) float64 { return s.e2e[i].value() })
		}
		add(MeanDecode, i, 0, r.ITL, func(s *meterings) float64 { return s.itl[i].value() })
		if r.ITL > 0 {
			itl.add(r.ITL*float64(r.End-r.First), float64(r.End-r.First))
		}
	}
	spreadWeight(m.rows, MeanTTFT, (singlesWeight+blocksWeight)*weight)
	spreadWeight(m.rows, MeanDecode, (singlesWeight+blocksWeight)*weight)

	add(MeanTTFT, Whole, figureWeight, ttft.value(), func(s *meterings) float64 { return s.ttft[all].value() })
	add(MeanDecode, Whole, figureWeight, itl.value(), func(s *meterings) float64 { return s.itl[all].value() })
	for _, q := range m.quantiles {
		const tail = 0.97
		kind := MiddleTTFT
		if q.Share > tail {
			kind = TailTTFT
		}
		add(kind, Whole, (figureWeight+2*middleWeight)/float64(len(m.quantiles)), q.TTFT, func(s *meterings) float64 {
			return s.ttfts[int(q.Share*float64(len(s.ttfts)-1))]
		})
	}
}

// Rows is part of Source.
func (m *Metered) Rows() []Row { return m.rows }

// Span is part of Source.
func (m *Metered) Span(block int) time.Duration {
	if block == Whole {
		return 0
	}
	return m.readings[block].To - m.readings[block].From
}

// Residuals is part of Source.
func (m *Metered) Residuals(ctx context.Context, cfg engine.Config, into []float64) {
	n := len(m.readings)
	s := meterings{ttft: make([]mean, n+1), e2e: make([]mean, n+1), itl: make([]mean, n+1)}
	for i := range m.draws {
		m.draws[i].Replayed(ctx, cfg, MeasuredHits, func(p *Replay) { m.meter(p, &s) })
	}
	if ctx.Err() != nil {
		return
	}
	slices.Sort(s.ttfts)
	for i, r := range m.readings {
		if r.TTFT > 0 {
			s.ttft[n].add(s.ttft[i].sum, s.ttft[i].count)
		}
		if r.ITL > 0 {
			s.itl[n].add(s.itl[i].value()*float64(r.End-r.First), float64(r.End-r.First))
		}
	}
	for row, f := range m.figures {
		into[row] = logFigure(f.of(&s), f.measured)
	}
}

// meter adds a replay to the sums. First tokens go to readings by their order, and not by their
// time, so that the figures move smoothly with the costs.
func (m *Metered) meter(p *Replay, s *meterings) {
	for i, r := range m.readings {
		for j := r.First; j < r.End; j++ {
			ttft, decode := p.timesOf(j)
			s.ttft[i].add(ttft.Seconds(), 1)
			s.e2e[i].add((ttft + decode).Seconds(), 1)
			s.ttfts = append(s.ttfts, ttft.Seconds())
		}
	}
	for j := range p.Shadows {
		// A reply's tokens are taken to come evenly.
		first, end := p.Shadows[j].first, p.Shadows[j].end
		perSecond := float64(p.Run.Attempts[j].output-1) / max(end-first, time.Nanosecond).Seconds()
		i, _ := slices.BinarySearchFunc(m.readings, first, func(r Reading, at time.Duration) int {
			return cmp.Compare(r.To, at)
		})
		for ; first > 0 && i < len(m.readings) && m.readings[i].From < end; i++ {
			within := (min(end, m.readings[i].To) - max(first, m.readings[i].From)).Seconds()
			s.itl[i].add(within, within*perSecond)
		}
	}
}

func (m *Metered) loads() []Run { return m.draws }

func (m *Metered) within(size int) Spell {
	fewer := *m
	fewer.draws = m.draws[:min(max(size/len(m.draws[0].Attempts), 1), len(m.draws))]
	return &fewer
}
