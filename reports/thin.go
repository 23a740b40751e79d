package reports

import (
	"math"
	"slices"
)

// thin reduces a cloud to at most limit points. It lays a grid over the cloud and keeps the highest
// point of each square, so that outliers and the maximum survive, as they would not in a sample.
func thin(points []point, limit int) []point {
	if len(points) <= limit {
		return points
	}
	low, high := points[0], points[0]
	for _, p := range points {
		low = point{min(low.x, p.x), min(low.y, p.y)}
		high = point{max(high.x, p.x), max(high.y, p.y)}
	}
	for rows := 120; len(points) > limit; rows = rows * 3 / 4 {
		cols := 3 * rows
		highest := make([]int, rows*cols) // one more than an index into points
		for i, p := range points {
			square := &highest[bin(p.x, low.x, high.x, cols)*rows+bin(p.y, low.y, high.y, rows)]
			if *square == 0 || p.y > points[*square-1].y {
				*square = i + 1
			}
		}
		var kept []point
		for _, i := range highest {
			if i > 0 {
				kept = append(kept, points[i-1])
			}
		}
		points = kept
	}
	return points
}

// thinLine reduces a line that runs left to right to about limit points. It keeps the first, lowest,
// highest and last point of each narrow column, which draws the same picture.
func thinLine(points []point, limit int) []point {
	if len(points) <= limit {
		return points
	}
	from, to, cols := points[0].x, points[len(points)-1].x, limit/4
	var kept []point
	for len(points) > 0 {
		column := bin(points[0].x, from, to, cols)
		lowest, highest, n := 0, 0, 0
		for ; n < len(points) && bin(points[n].x, from, to, cols) == column; n++ {
			if points[n].y < points[lowest].y {
				lowest = n
			}
			if points[n].y > points[highest].y {
				highest = n
			}
		}
		for _, i := range slices.Compact([]int{0, min(lowest, highest), max(lowest, highest), n - 1}) {
			kept = append(kept, points[i])
		}
		points = points[n:]
	}
	return kept
}

// byColumn splits points into n columns of equal width, and returns each column's middle with that
// percentile of its y. It skips a column with too few points to tell the percentile from the maximum.
func byColumn(points []point, n int, percentile float64) []point {
	from, to := math.Inf(1), math.Inf(-1)
	for _, p := range points {
		from, to = min(from, p.x), max(to, p.x)
	}
	cols := make([][]float64, n)
	for _, p := range points {
		column := bin(p.x, from, to, n)
		cols[column] = append(cols[column], p.y)
	}
	var line []point
	for i, ys := range cols {
		if rank := nearestRank(percentile, len(ys)); rank < len(ys) {
			slices.Sort(ys)
			line = append(line, point{from + (to-from)*(float64(i)+0.5)/float64(n), ys[rank-1]})
		}
	}
	return line
}

// bin returns which of n equal parts of the range from low to high holds v.
func bin(v, low, high float64, n int) int {
	if high <= low {
		return 0
	}
	return max(0, min(n-1, int((v-low)/(high-low)*float64(n))))
}

// spread picks at most limit of the indexes below n, evenly, with the first and the last. It adds
// keep if that is one of them.
func spread(n, limit, keep int) []int {
	var picked []int
	for i := range min(n, limit) {
		picked = append(picked, i*(n-1)/max(1, min(n, limit)-1))
	}
	if keep >= 0 && keep < n {
		picked = append(picked, keep)
	}
	slices.Sort(picked)
	return slices.Compact(picked)
}
