package solve

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spillway-llm/spillway/internal/parallel"
	"github.com/spillway-llm/spillway/model/internal/cost"
	"github.com/spillway-llm/spillway/model/internal/fit/stats"
)

// slopes is the Jacobian: for each term, the change in each residual for a change of
// one scale. A slope costs a simulation, so they are shared, and never change.
type slopes struct {
	of     [cost.Count][]float64 // nil where it was not taken
	scales cost.Vector
	smooth []float64 // a weight for each row, from 1 down to 0
}

// plausibleSlope is the slope at which a rough row's weight is halved. A time that
// is proportional to a cost has a slope of 1, and queueing raises that a little. Far
// more comes from a request hopping to another batch, and says nothing of which way to go.
const plausibleSlope = 3

// slopesAt returns known, which may be nil, with those of the free terms that it lacks.
// They are forward differences over width scales, which must be wide enough to see
// past the roughness.
func (p Problem) slopesAt(here Point, known *slopes, width float64) *slopes {
	s := &slopes{scales: p.Scales(here.Costs)}
	if known != nil {
		s.of, s.scales = known.of, known.scales
	}
	missing := slices.DeleteFunc(p.Free.Terms(), func(t cost.Term) bool { return s.of[t] != nil })
	if known != nil && len(missing) == 0 {
		return known
	}
	parallel.For(len(missing), func(i int) {
		t, moved := missing[i], here.Costs
		moved[t] += width * s.scales[t]
		s.of[t] = p.Residuals(moved)
		floats.Sub(s.of[t], here.Residuals)
		floats.Scale(1/width, s.of[t])
	})
	s.smooth = make([]float64, len(p.Rows))
	terms := p.Free.Terms()
	for i, row := range p.Rows {
		var steepest float64
		for _, t := range terms {
			if row.Rough {
				steepest = max(steepest, math.Abs(s.of[t][i])/plausibleSlope)
			}
		}
		s.smooth[i] = 1 / (1 + steepest*steepest*steepest*steepest)
	}
	return s
}

// weighted returns the transposed Jacobian of the terms, with each residual's column
// multiplied by the root of its weight.
func (s *slopes) weighted(terms []cost.Term, weight func(row int) float64) (slopes *mat.Dense, roots []float64) {
	roots = make([]float64, len(s.smooth))
	for i := range roots {
		roots[i] = math.Sqrt(s.smooth[i] * weight(i))
	}
	slopes = mat.NewDense(len(terms), len(roots), nil)
	for j, t := range terms {
		floats.MulTo(slopes.RawRowView(j), s.of[t], roots)
	}
	return slopes, roots
}

const (
	// reweightings bring the weighted squares close to the loss. They need no simulation.
	reweightings = 2
	// damping, as a share of the total curvature, leaves alone any mix of terms
	// that the evidence cannot tell apart.
	damping = 1e-6
)

// straightBest returns the costs that would minimise the loss if the residuals were
// straight lines with these slopes. It replaces the loss by the weighted squares that
// touch it, and solves those for costs that are not negative.
// A mix of terms that the rows cannot tell apart stays as it is here.
func (p Problem) straightBest(here Point, s *slopes) cost.Vector {
	return p.straightBestNear(here.Costs, here, s)
}

// straightBestNear is straightBest, with such a mix as near to some other costs as it can be.
func (p Problem) straightBestNear(other cost.Vector, here Point, s *slopes) cost.Vector {
	terms, costs := p.Free.Terms(), here.Costs
	residuals := slices.Clone(here.Residuals)
	for range reweightings {
		weighted, roots := s.weighted(terms, func(i int) float64 { return p.Rows[i].stiffness(residuals[i]) })
		floats.Mul(roots, residuals)

		// The bound is on the new costs x and not on the step, so the normal equations
		// are written for x: gram·x = gram·present - gradient.
		var gram mat.SymDense
		gram.SymOuterK(1, weighted)
		ridge := damping * mat.Trace(&gram)
		present := mat.NewVecDense(len(terms), nil)
		for j, t := range terms {
			gram.SetSym(j, j, gram.At(j, j)+ridge)
			present.SetVec(j, costs[t]/s.scales[t])
		}
		var rhs, gradient mat.VecDense
		rhs.MulVec(&gram, present)
		for j, t := range terms {
			rhs.SetVec(j, rhs.AtVec(j)+ridge*(other[t]-costs[t])/s.scales[t])
		}
		gradient.MulVec(weighted, mat.NewVecDense(len(roots), roots))
		rhs.SubVec(&rhs, &gradient)

		for j, x := range stats.NonNegative(&gram, rhs.RawVector().Data) {
			floats.AddScaled(residuals, x-present.AtVec(j), s.of[terms[j]])
			costs[terms[j]] = x * s.scales[terms[j]]
		}
	}
	return costs
}
