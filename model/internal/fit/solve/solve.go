// Package solve finds the costs that best explain some evidence, and says how
// sure they are. It knows the evidence only as a function from costs to residuals.
//
// That function is a simulation, so it has no derivative and is rough: a small
// change in a cost can move a request into another batch. Read solve.go for the
// loss, slopes.go for the straight-line view of the residuals, descend.go for how
// the loss is lowered, and covariance.go for the uncertainty.
package solve

import (
	"math"

	"github.com/spillway-llm/spillway/model/internal/cost"
)

// Problem is evidence to be explained. Its functions are called concurrently.
type Problem struct {
	// Free holds the terms that may move.
	Free cost.Set
	Rows []Row
	// Residuals gives, for each row, the log ratio of a predicted time to the measured one.
	Residuals func(cost.Vector) []float64
	// Scales gives the value at which each term alone would explain a typical
	// time. Costs differ by many powers of ten, so steps are taken in these units.
	Scales func(cost.Vector) cost.Vector
}

// Row says how a residual counts.
type Row struct {
	Weight float64
	// Tolerance is the residual at which the loss turns from quadratic to linear.
	Tolerance float64
	// Block is shared by rows that may share their errors, as neighbours in a
	// queue do. Different blocks are taken to be independent.
	Block int
	// Rough marks the time of one request, which jumps when it lands in another batch.
	Rough bool
}

// Point is a value for the costs, with their residuals and loss.
type Point struct {
	Costs     cost.Vector
	Residuals []float64
	Loss      float64
	// slopes were taken here or nearby, and are nil before the first round.
	slopes *slopes
}

// ExactLoss is what errors of about 0.01% give: nothing is left to explain.
const ExactLoss = 2e-6

// At evaluates costs.
func (p Problem) At(costs cost.Vector) Point {
	residuals := p.Residuals(costs)
	return Point{Costs: costs, Residuals: residuals, Loss: p.loss(residuals)}
}

// Reweighed returns the point with its loss under the rows' present weights.
func (p Problem) Reweighed(at Point) Point {
	at.Loss = p.loss(at.Residuals)
	return at
}

// Loss is the pseudo-Huber loss, sqrt(x² + 1) - 1, where x is a residual over its tolerance.
//
// It treats small errors as least squares does. Large ones count only by their
// size, as in a median, so that a few stalled requests cannot steer the fit.
func (row *Row) Loss(residual float64) float64 {
	x := residual / row.Tolerance
	return math.Sqrt(x*x+1) - 1
}

// loss is the weighted mean of the rows'.
func (p Problem) loss(residuals []float64) float64 {
	var sum, weights float64
	for i, row := range p.Rows {
		sum += row.Weight * row.Loss(residuals[i])
		weights += row.Weight
	}
	return sum / max(weights, math.SmallestNonzeroFloat64)
}

// stiffness is the weight that gives a square of r the same slope as the loss has there.
func (row *Row) stiffness(r float64) float64 {
	return row.Weight / (row.Tolerance * math.Sqrt(r*r+row.Tolerance*row.Tolerance))
}
