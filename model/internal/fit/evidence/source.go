package evidence

import (
	"context"
	"math"
	"time"

	"github.com/spillway-llm/spillway/model/engine"
)

// Source is one piece of evidence. It is safe for concurrent use.
type Source interface {
	// Rows describes its residuals, which are always the same ones in the same order.
	Rows() []Row
	// Span is how long a block lasted, or 0 if that is unknown.
	Span(block int) time.Duration
	// Residuals fills in those on a server: each is the log of a predicted time over
	// the measured one. Once ctx has ended it may leave them as they are.
	Residuals(ctx context.Context, cfg engine.Config, into []float64)
}

// Row describes one residual.
type Row struct {
	Kind Kind
	// Block numbers the stretch of its source that the row is about, or is Whole.
	// Neighbours share their errors, so blocks and not rows are the units of evidence.
	Block  int
	Weight float64
}

// Whole is the Block of a figure of all the source.
const Whole = -1

// Kind is what a residual compares.
type Kind uint8

// The kinds. For timed passes, TTFT stands for the time of prefill.
const (
	OneTTFT Kind = iota
	OneDecode
	MeanTTFT
	MiddleTTFT // a percentile below the 99th
	TailTTFT
	MeanDecode
	kinds
)

// Single reports whether k is of one request or pass, and not a figure of many.
func (k Kind) Single() bool { return k <= OneDecode }

// Decode reports whether k is about the time of decode, and not of the first token.
func (k Kind) Decode() bool { return k == OneDecode || k == MeanDecode }

// Tolerance is the relative error in a figure of this kind that counts as small. Beyond
// it the loss grows linearly. Tails are noisier than means, and a mean of many steps is steadier.
func (k Kind) Tolerance() float64 {
	return [kinds]float64{
		OneTTFT: 0.05, OneDecode: 0.05, MeanTTFT: 0.05, MiddleTTFT: 0.05, TailTTFT: 0.1, MeanDecode: 0.025,
	}[k]
}

// The shares of a source's weight.
//
// Single requests show the scheduler's structure, but alone they fit the typical request,
// and leave a first wave or a full pool to be outvoted. The figures that users read are
// therefore fitted too.
const (
	singlesWeight = 1    // of all single rows of a kind
	blocksWeight  = 0.5  // of all the blocks' means of a kind
	figureWeight  = 0.5  // of a whole source's mean or tail
	middleWeight  = 0.25 // of each of its other percentiles
	// aloneWeight multiplies that of a TTFT on an idle server, which times the costs with no queue to blur them.
	aloneWeight = 10
)

// fullWeightSamples is the size from which a source has full weight. The model's own error
// does not average out, so a long run must not drown a short one at another load.
const fullWeightSamples = 200

func weightOf(samples int) float64 { return math.Sqrt(min(float64(samples)/fullWeightSamples, 1)) }

// spreadWeight divides a weight evenly among the rows of a kind that belong to a block.
func spreadWeight(rows []Row, kind Kind, weight float64) {
	var members []*Row
	for i := range rows {
		if rows[i].Kind == kind && rows[i].Block != Whole {
			members = append(members, &rows[i])
		}
	}
	for _, row := range members {
		row.Weight = weight / float64(len(members))
	}
}

// timingFloor is added to both times of a ratio, so that a few milliseconds of
// jitter do not look like a large error.
const timingFloor = 5 * time.Millisecond

func logRatio(replayed, measured time.Duration) float64 {
	return math.Log(float64(max(replayed, 0)+timingFloor) / float64(max(measured, 0)+timingFloor))
}

// logFigure is for a figure of many times, in seconds, whose jitter has averaged out.
func logFigure(replayed, measured float64) float64 {
	const floor = 1e-4
	return math.Log((max(replayed, 0) + floor) / (measured + floor))
}
