package observe

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/internal/fit/evidence"
	"github.com/spillway-llm/spillway/model/observe/internal/traffic"
	"github.com/spillway-llm/spillway/model/record"
)

const (
	// A piece has about so many requests, and at least so many steps.
	pieceRequests, fewestSteps = 1500, 6
	// mostPieceRequests bounds the work on a PD fleet, which is replayed whole.
	mostPieceRequests = 200_000
	// A reading holds at least so many first tokens, unless there would then be too few readings.
	readingRequests, fewestReadings = 20, 5
	// drawnRequests are enough to average out the luck of the arrivals.
	drawnRequests, mostDraws = 12_000, 16
)

// piece is some consecutive steps between the scrapes of one replica, or of a whole fleet.
type piece struct {
	history.Fleet
	steps []history.Span
	span  history.Span
}

func newPiece(f history.Fleet, steps []history.Span) piece {
	return piece{f, steps, history.Span{From: steps[0].From, To: steps[len(steps)-1].To}}
}

// addEvidence adds pieces of the history to a fit: each of one replica, or else of them all.
func (m *metricSource) addEvidence(o *evidence.Observed, byReplica bool) {
	var pieces []piece
	for _, span := range m.Detailed {
		if span = span.Within(m.Span); !byReplica {
			pieces = append(pieces, piecesOf(m.Fleet, traffic.Steps(m.Fleet, span))...)
			continue
		}
		for _, replica := range m.Fleet {
			for _, steps := range replica.Unbroken(span) {
				pieces = append(pieces, piecesOf(history.Fleet{replica}, steps)...)
			}
		}
	}
	slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(b.worth(), a.worth()) })
	pieces = spread(pieces)
	for _, p := range pieces {
		readings := m.readingsOf(p)
		affordable := drawnRequests / len(pieces) / max(p.answeredBy(p.span.To), 1)
		draws := make([][]record.Request, min(max(affordable, 1), mostDraws))
		load := p.load()
		for i := range draws {
			draws[i] = load.draw(uint64(i))
		}
		o.Spells = append(o.Spells, evidence.NewMetered(p.span.String(), draws, readings, p.quantiles(readings)))
		if !p.Has(servers.TTFT) && !p.Has(servers.E2E) {
			p.addTimings(o)
		}
	}
}

// worth puts a busy piece first, but not a scrap between two restarts.
func (p piece) worth() float64 {
	return p.Tokens([]history.Span{p.span})[0] / p.span.Length().Seconds() * min(float64(len(p.steps))/fewestSteps, 1)
}

// joinShort joins steps that are both short and nearly empty. In those, a prompt's tokens and its first
// token often fall on either side of a scrape, and the lengths would seem to have no bearing on TTFT.
func joinShort(f history.Fleet, steps []history.Span) (joined []history.Span) {
	const short, few = 10 * time.Second, 10
	for _, step := range steps {
		if last := len(joined) - 1; last >= 0 && joined[last].Length() < short && f.Answered(joined[last]) < few {
			joined[last].To = step.To
		} else {
			joined = append(joined, step)
		}
	}
	return joined
}

func piecesOf(f history.Fleet, steps []history.Span) (pieces []piece) {
	steps = joinShort(f, steps)
	answered := f.Answered(history.Span{From: steps[0].From, To: steps[len(steps)-1].To})
	size := max(pieceRequests, answered/float64(len(steps))*fewestSteps)
	size = answered / max(math.Round(answered/size), 1) // so that no scrap is left over
	from, sum := 0, 0.0
	for i, step := range steps {
		if sum += f.Answered(step); sum < size && i < len(steps)-1 {
			continue
		}
		if p := newPiece(f, steps[from:i+1]); p.replayable() {
			pieces = append(pieces, p)
		}
		from, sum = i+1, 0
	}
	return pieces
}

func (p piece) replayable() bool {
	answered, outputs := p.Answered(p.span), p.Outputs(p.span)
	sized := outputs.Count > 0 && max(outputs.Mean(), p.Prompts(p.span).Mean()) <= textfile.MaxTokens
	return sized && answered >= 1 && answered+p.LimitReached(p.span, true) <= mostPieceRequests
}

// answeredBy numbers the request that was the next to get its first token at a moment.
func (p piece) answeredBy(moment time.Duration) int {
	return int(math.Round(p.Answered(history.Span{From: p.span.From, To: moment})))
}

// readingsOf joins steps into readings. The first steps of a server that was at work only fill it.
func (m *metricSource) readingsOf(p piece) (readings []evidence.Reading) {
	from := p.span.From
	if p.Level(servers.Running, from) > 1 {
		filling := time.Duration(p.Tally(servers.E2E, p.span).Mean() * float64(time.Second))
		full := from + min(filling, p.span.Length()/2)
		first := slices.IndexFunc(p.steps, func(s history.Span) bool { return s.To >= full })
		from = p.steps[min(first, max(len(p.steps)-2, 0))].To
	}
	all := p.answeredBy(p.span.To)
	fewest := max(min(readingRequests, all/fewestReadings), 1)
	for _, step := range p.steps {
		span, first, end := history.Span{From: from, To: step.To}, p.answeredBy(from), p.answeredBy(step.To)
		if end-first < fewest {
			continue
		}
		readings = append(readings, evidence.Reading{
			From: span.From - p.span.From, To: span.To - p.span.From, First: first, End: end,
			TTFT: p.Tally(servers.TTFT, span).Mean(), E2E: p.Tally(servers.E2E, span).Mean(),
			ITL: m.perToken(p.Fleet, span, p.span).Mean(),
		})
		from = step.To
	}
	return readings
}

// quantiles are the bounds of the TTFT's histogram that have enough of the readings' requests on each side.
func (p piece) quantiles(readings []evidence.Reading) (quantiles []evidence.Quantile) {
	const fewest = 8
	if len(readings) == 0 {
		return nil
	}
	span := history.Span{From: p.span.From + readings[0].From, To: p.span.From + readings[len(readings)-1].To}
	n, last := p.Tally(servers.TTFT, span).Count, 0.0
	for _, b := range p.Buckets(servers.TTFT, span) {
		// After an empty bucket the bound lies in a gap, and is no quantile.
		if min(b.Share-last, 1-b.Share)*n >= fewest {
			quantiles = append(quantiles, evidence.Quantile{Share: b.Share, TTFT: b.Bound})
		}
		last = b.Share
	}
	return quantiles
}

// addTimings adds the passes that the server timed itself. It counts a pass from when it is launched, which
// may be while the last still runs, so these serve only where there are no latencies.
func (p piece) addTimings(o *evidence.Observed) {
	prompt, output := p.Prompts(p.span).Mean(), p.Outputs(p.span).Mean()
	for _, step := range p.steps {
		in := func(q servers.Quantity) float64 { return p.Increase(q, step) }
		timing := func(micros, passes servers.Quantity) (t evidence.Timing, timed bool) {
			t = evidence.Timing{Seconds: in(micros) / 1e6, Passes: in(passes)}
			return t, t.Passes >= 1 && t.Seconds > 0
		}
		if t, timed := timing(servers.PassMicros, servers.Passes); timed {
			t.Work.NewTokens = max(in(servers.PassTokens)/t.Passes, 1)
			o.Prefill = append(o.Prefill, t)
		}
		if t, timed := timing(servers.StepMicros, servers.Steps); timed {
			t.Work.Decoding = max(in(servers.StepRequests)/t.Passes, 1)
			t.Work.DecodeContext = t.Work.Decoding * (prompt + output/2)
			o.Decode = append(o.Decode, t)
		}
	}
}
