package evidence

import (
	"context"
	"time"

	"github.com/spillway-llm/spillway/model/engine"
	"github.com/spillway-llm/spillway/model/record"
)

// served is a run as a Source.
type served struct {
	*Run
	spans []time.Duration // of each block

	rows    []Row
	singles []int    // the attempt of each single row; those rows come first
	figures []figure // of each other row
	groups  []group
}

// group is the attempts of a block or of the whole run that show each time.
type group struct{ answered, decoded []int }

// figure is a statistic of a group, and its measured value.
type figure struct {
	group    int
	of       func(*summary) float64
	measured float64
}

type summary struct {
	ttft record.Stats
	itl  float64
}

func meanTTFT(s *summary) float64   { return s.ttft.Mean }
func medianTTFT(s *summary) float64 { return s.ttft.P50 }
func p90TTFT(s *summary) float64    { return s.ttft.P90 }
func p99TTFT(s *summary) float64    { return s.ttft.P99 }
func meanITL(s *summary) float64    { return s.itl }

// serve cuts the run into equal blocks of at least so many admitted attempts.
func (r *Run) serve(blockSize int) *served {
	s := &served{Run: r}
	var admitted []int
	for i := range r.Attempts {
		if !r.Attempts[i].Rejected() {
			admitted = append(admitted, i)
		}
	}
	n := len(admitted)
	blocks := max(n/blockSize, min(n, 1))
	var whole group
	for block := range blocks {
		members := admitted[block*n/blocks : (block+1)*n/blocks]
		g := s.addSingles(block, members)
		whole = group{append(whole.answered, g.answered...), append(whole.decoded, g.decoded...)}
		s.groups = append(s.groups, g)
		first, last := &r.Attempts[members[0]], &r.Attempts[members[len(members)-1]]
		s.spans = append(s.spans, (last.FirstAt() - first.FirstAt()).Abs())
	}
	s.groups = append(s.groups, whole)
	s.addFigures(weightOf(n))
	return s
}

// addSingles adds a row for each time that the attempts show before the run's cut.
func (s *served) addSingles(block int, attempts []int) (g group) {
	add := func(kind Kind, i int) {
		s.rows, s.singles = append(s.rows, Row{Kind: kind, Block: block}), append(s.singles, i)
	}
	for _, i := range attempts {
		a := &s.Attempts[i]
		answered := a.Answered() && a.FirstAt() <= s.Cut
		if gaveUp := !a.Answered() && a.EndAt() <= s.Cut; answered || gaveUp {
			add(OneTTFT, i)
		}
		if answered && a.OK() {
			g.answered = append(g.answered, i)
		}
		if answered && a.decoded() && a.EndAt() <= s.Cut {
			add(OneDecode, i)
			g.decoded = append(g.decoded, i)
		}
	}
	return g
}

func (s *served) addFigures(weight float64) {
	for i, g := range s.groups {
		measured, _ := s.summarize(g, nil, func(i int) (ttft, decode time.Duration) {
			a := &s.Attempts[i]
			return a.FirstAt() - a.Arrival, a.E2E - a.TTFT
		})
		block := i
		if i == len(s.groups)-1 {
			block = Whole
		}
		add := func(kind Kind, share float64, of func(*summary) float64) {
			if of(&measured) > instantToken {
				s.rows = append(s.rows, Row{kind, block, share * weight})
				s.figures = append(s.figures, figure{i, of, of(&measured)})
			}
		}
		add(MeanTTFT, figureWeight, meanTTFT)
		add(MeanDecode, figureWeight, meanITL)
		add(TailTTFT, figureWeight, p99TTFT)
		if block == Whole {
			add(MiddleTTFT, middleWeight, medianTTFT)
			add(MiddleTTFT, middleWeight, p90TTFT)
		}
	}
	spreadWeight(s.rows, OneTTFT, singlesWeight*weight)
	spreadWeight(s.rows, OneDecode, singlesWeight*weight)
	spreadWeight(s.rows, MeanTTFT, blocksWeight*weight)
	spreadWeight(s.rows, MeanDecode, blocksWeight*weight)
	for row, i := range s.singles {
		if s.rows[row].Kind == OneTTFT && s.alone(i) {
			s.rows[row].Weight *= aloneWeight
		}
	}
	spreadWeight(s.rows, TailTTFT, 0) // one request decides it, so it only judges a block that was left out
}

// alone reports whether attempt i had the server to itself until its first token.
func (s *served) alone(i int) bool {
	return s.Attempts[i].idle && (i+1 == len(s.Attempts) || s.Attempts[i+1].Arrival >= s.Attempts[i].FirstAt())
}

// summarize works out a group's figures from each attempt's times. It returns the scratch that it grew.
func (s *served) summarize(
	g group, scratch []time.Duration, times func(i int) (ttft, decode time.Duration),
) (summary, []time.Duration) {
	scratch = scratch[:0]
	for _, i := range g.answered {
		ttft, _ := times(i)
		scratch = append(scratch, ttft)
	}
	sum := summary{ttft: record.NewStats(scratch)}
	for _, i := range g.decoded {
		_, decode := times(i)
		sum.itl += decode.Seconds() / float64((s.Attempts[i].output-1)*len(g.decoded))
	}
	return sum, scratch
}

func (s *served) Rows() []Row { return s.rows }

func (s *served) Span(block int) time.Duration {
	if block == Whole {
		return 0
	}
	return s.spans[block]
}

func (s *served) Residuals(ctx context.Context, cfg engine.Config, into []float64) {
	s.Replayed(ctx, cfg, MeasuredHits, func(p *Replay) {
		for row, i := range s.singles {
			if a, shadow := &s.Attempts[i], &p.Shadows[i]; s.rows[row].Kind == OneTTFT {
				into[row] = ttftResidual(a, shadow)
			} else {
				into[row] = logRatio(shadow.end-shadow.first, a.E2E-a.TTFT)
			}
		}
		var replayed summary
		for j, f := range s.figures {
			if j == 0 || f.group != s.figures[j-1].group {
				replayed, p.times = s.summarize(s.groups[f.group], p.times, p.timesOf)
			}
			into[len(s.singles)+j] = logFigure(f.of(&replayed), f.measured)
		}
	})
}

func (p *Replay) timesOf(i int) (ttft, decode time.Duration) {
	s := &p.Shadows[i]
	return max(s.TTFT(), 0), s.end - s.first
}

// ttftResidual treats a wait that a hang-up cut short as censored: the first token
// is only known to be later, so the ratio counts only if it contradicts that.
func ttftResidual(a *Attempt, s *Shadow) float64 {
	switch replayed := s.first > 0; {
	case a.Answered() && replayed:
		return logRatio(s.TTFT(), a.FirstAt()-a.Arrival)
	case a.Answered():
		return max(logRatio(s.end-s.sent, a.FirstAt()-a.Arrival), 0)
	case replayed:
		return min(logRatio(s.TTFT(), a.E2E), 0)
	}
	return 0
}
