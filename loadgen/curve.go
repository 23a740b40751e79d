package loadgen

import (
	"cmp"
	"math"
	"slices"
)

// curve is a rough cost by size, good enough to plan a calibration. It joins
// its points with lines, and goes on past the last as a power law whose
// exponent is that of the last two, kept from least to most.
type curve struct {
	least, most float64
	points      []curvePoint // by size
}

type curvePoint struct{ size, cost float64 }

func (c *curve) find(size float64) (int, bool) {
	return slices.BinarySearchFunc(c.points, size, func(p curvePoint, size float64) int { return cmp.Compare(p.size, size) })
}

// add keeps the lower of two costs for a size, since noise only adds time.
func (c *curve) add(size int, cost float64) {
	cost = max(cost, 1e-6)
	if i, found := c.find(float64(size)); found {
		c.points[i].cost = min(c.points[i].cost, cost)
	} else {
		c.points = slices.Insert(c.points, i, curvePoint{float64(size), cost})
	}
}

// at needs at least one point.
func (c *curve) at(size int) float64 {
	x := float64(size)
	i, _ := c.find(x)
	if i == 0 {
		return c.points[0].cost
	}
	a := c.points[i-1]
	if i < len(c.points) {
		b := c.points[i]
		return a.cost + (b.cost-a.cost)*(x-a.size)/(b.size-a.size)
	}
	exponent := 1.0
	if i > 1 {
		before := c.points[i-2]
		exponent = min(max(math.Log(a.cost/before.cost)/math.Log(a.size/before.size), c.least), c.most)
	}
	return a.cost * math.Pow(x/a.size, exponent)
}

// within returns about the largest size from low to high that costs no more than cost.
func (c *curve) within(cost float64, low, high int) int {
	size := high
	for size > low && c.at(size) > cost {
		size = max(size*15/16, low)
	}
	return size
}
