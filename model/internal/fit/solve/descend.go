package solve

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"

	"github.com/spillway-llm/spillway/model/internal/cost"
)

var (
	// widths are those over which slopes are taken, in scales. Which one sees past
	// the roughness depends on the load, so each is used until it stops helping.
	widths = []float64{0.04, 0.01, 0.1, 0.002}
	// lengths are the multiples of a Gauss-Newton step that are tried. The short
	// ones are tried only while none has lowered the loss.
	lengths      = []float64{1, 2, 0.4, 0.1}
	quickLengths = []float64{1, 0.4}
)

const (
	// stuckShare is the share of its loss that a round may leave and still be a help.
	stuckShare = 0.995
	// steadyWidth is between the two widths that Improve tries first.
	steadyWidth = 0.02
	// steepestFall bounds the factor by which one round may lower the main cost of
	// a pass or step. A cost of zero could not be written as a rate, nor scaled back up.
	steepestFall = 10
)

// Improve lowers the loss from start for at most that many rounds, or until ctx ends.
//
// The method is Gauss-Newton with reweighting. Each round takes the residuals to be
// linear in the costs, and finds the best costs for those lines. As the residuals are
// not linear, it then searches along the way to them.
func (p Problem) Improve(ctx context.Context, start cost.Vector, rounds int) Point {
	best := p.At(start)
	for stuck := 0; rounds > 0 && stuck < len(widths) && p.canImprove(ctx, best); rounds-- {
		before := best.Loss
		best.slopes = p.slopesAt(best, nil, widths[stuck])
		if best = p.searchLine(best, lengths); best.Loss > stuckShare*before {
			stuck++
		}
	}
	return best
}

func (p Problem) canImprove(ctx context.Context, from Point) bool {
	return p.Free != cost.Set{} && from.Loss > ExactLoss && ctx.Err() == nil
}

// Adjust is Improve with the slopes of near, which may have had other free terms or
// another structure. A step then costs one simulation or two, and not one for each term.
func (p Problem) Adjust(ctx context.Context, near Point, steps int) Point {
	best := p.At(near.Costs)
	best.slopes = near.slopes
	return p.descend(ctx, best, steps)
}

func (p Problem) descend(ctx context.Context, best Point, steps int) Point {
	for ; steps > 0 && p.canImprove(ctx, best); steps-- {
		before := best.Loss
		best.slopes = p.slopesAt(best, best.slopes, widths[0])
		if best = p.searchLine(best, quickLengths); best.Loss > stuckShare*before {
			break
		}
	}
	return best
}

// Trade moves one cost to a value, and the free ones so as to make up for that as well
// as near's slopes allow. The term itself must not be free.
func (p Problem) Trade(ctx context.Context, near Point, t cost.Term, value float64, steps int) Point {
	if p.Free != (cost.Set{}) {
		withTerm := p
		withTerm.Free[t] = true
		near.slopes = withTerm.slopesAt(near, near.slopes, widths[0])
		// The other costs move before the first simulation, which far from them would be in overload.
		moved := near
		moved.Residuals = floats.AddScaledTo(make([]float64, len(p.Rows)),
			near.Residuals, (value-near.Costs[t])/near.slopes.scales[t], near.slopes.of[t])
		near.Costs = towards(near.Costs, p.straightBest(moved, near.slopes), 1)
	}
	near.Costs[t] = value
	return p.Adjust(ctx, near, steps)
}

// Without refits near to the rows that are not left out, in a few steps on its slopes.
// The residuals are still those of all the rows.
func (p Problem) Without(ctx context.Context, near Point, leftOut func(row int) bool, steps int) Point {
	p.Rows = slices.Clone(p.Rows)
	for i := range p.Rows {
		if leftOut(i) {
			p.Rows[i].Weight = 0
		}
	}
	near = p.Reweighed(near)
	if p.Free == (cost.Set{}) {
		return near
	}
	// What only the rows left out showed must be forgotten, or they would seem predicted. So the
	// refit starts from the least costs that suit the other rows, if those suit them about as well.
	const aboutAsWell, faintLoss = 1.1, 1e-3
	near.slopes = p.slopesAt(near, near.slopes, widths[0])
	afresh := p.At(towards(near.Costs, p.straightBestNear(cost.Vector{}, near, near.slopes), 1))
	if afresh.slopes = near.slopes; afresh.Loss <= aboutAsWell*near.Loss+faintLoss {
		near = afresh
	}
	return p.descend(ctx, near, steps-1)
}

// Sloped returns the point with slopes of its own.
func (p Problem) Sloped(at Point) Point {
	at.slopes = p.slopesAt(at, nil, steadyWidth)
	return at
}

// searchLine returns the best of from and a few points on the line that its slopes suggest.
func (p Problem) searchLine(from Point, lengths []float64) Point {
	best, target := from, p.straightBest(from, from.slopes)
	for _, length := range lengths {
		if length < 1 && best.Loss < from.Loss {
			break
		}
		if trial := p.At(towards(from.Costs, target, length)); trial.Loss < best.Loss {
			best = trial
		}
	}
	best.slopes = from.slopes
	return best
}

// towards goes a share of the way to target.
func towards(from, target cost.Vector, length float64) (costs cost.Vector) {
	for t, was := range from {
		costs[t] = max(was+length*(target[t]-was), 0)
	}
	for _, main := range []cost.Term{cost.Token, cost.Step} {
		costs[main] = max(costs[main], from[main]/steepestFall)
	}
	return costs
}

const (
	// simplexSize, in scales, is about that of the bumps that stop Improve.
	simplexSize = 0.03
	// leastEvaluations, for each term, lets the simplex move as well as be built.
	leastEvaluations = 4
)

// Polish lowers the loss with that many evaluations of Nelder-Mead, or until ctx
// ends. That method uses no slope, so it can cross roughness that stops Improve.
func (p Problem) Polish(ctx context.Context, start Point, evaluations int) Point {
	terms, scales := p.Free.Terms(), p.Scales(start.Costs)
	if len(terms) == 0 || evaluations < leastEvaluations*len(terms) || start.Loss <= ExactLoss {
		return start
	}
	best := start
	objective := optimize.Problem{
		Func: func(offsets []float64) float64 {
			costs := start.Costs
			for i, t := range terms {
				costs[t] = math.Abs(costs[t] + offsets[i]*scales[t]) // mirrored, as the method has no bounds
			}
			trial := p.At(costs)
			if trial.slopes = start.slopes; trial.Loss < best.Loss {
				best = trial
			}
			return trial.Loss
		},
		Status: func() (optimize.Status, error) { return optimize.NotTerminated, ctx.Err() },
	}
	settings := &optimize.Settings{FuncEvaluations: evaluations}
	method := &optimize.NelderMead{SimplexSize: simplexSize}
	// The best point is kept above, so how the search ends does not matter.
	_, _ = optimize.Minimize(objective, make([]float64, len(terms)), settings, method)
	return best
}
