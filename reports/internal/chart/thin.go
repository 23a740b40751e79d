package chart

import (
	"math"
	"slices"
)

// Thin reduces a cloud to at most limit points. It lays a grid over the cloud and keeps the highest point of each
// square, so that outliers and the maximum survive, as they would not in a sample. The grid grows coarser until few
// enough are left.
func Thin(points []Point, limit int) []Point {
	const finestRows = 120 // of under two pixels each, which is less than a dot
	low, high := corners(points)
	for rows := finestRows; len(points) > limit; rows = rows * 3 / 4 {
		points = highestInGrid(points, low, high, rows)
	}
	return points
}

func corners(points []Point) (low, high Point) {
	low, high = Point{math.Inf(1), math.Inf(1)}, Point{math.Inf(-1), math.Inf(-1)}
	for _, p := range points {
		low = Point{min(low.X, p.X), min(low.Y, p.Y)}
		high = Point{max(high.X, p.X), max(high.Y, p.Y)}
	}
	return low, high
}

func highestInGrid(points []Point, low, high Point, rows int) (kept []Point) {
	columns := rows * (widePlot / usualHeight)
	highest := make([]*Point, rows*columns)
	for i, p := range points {
		square := Bin(p.X, low.X, high.X, columns)*rows + Bin(p.Y, low.Y, high.Y, rows)
		if highest[square] == nil || p.Y > highest[square].Y {
			highest[square] = &points[i]
		}
	}
	for _, p := range highest {
		if p != nil {
			kept = append(kept, *p)
		}
	}
	return kept
}

// ThinLine reduces a line that runs left to right to about limit points. It keeps the first, lowest, highest and last
// point of each narrow column, which draws the same picture.
func ThinLine(points []Point, limit int) []Point {
	const keptInColumn = 4
	if len(points) <= limit {
		return points
	}
	from, to := points[0].X, points[len(points)-1].X
	columnOf := func(p Point) int { return Bin(p.X, from, to, limit/keptInColumn) }
	var kept []Point
	for len(points) > 0 {
		n := 1
		for n < len(points) && columnOf(points[n]) == columnOf(points[0]) {
			n++
		}
		kept = append(kept, outline(points[:n])...)
		points = points[n:]
	}
	return kept
}

// outline returns the first, lowest, highest and last of the points, in their order and each once.
func outline(points []Point) (kept []Point) {
	lowest, highest := 0, 0
	for i, p := range points {
		if p.Y < points[lowest].Y {
			lowest = i
		}
		if p.Y > points[highest].Y {
			highest = i
		}
	}
	for _, i := range slices.Compact([]int{0, min(lowest, highest), max(lowest, highest), len(points) - 1}) {
		kept = append(kept, points[i])
	}
	return kept
}

// ByColumn splits points into n columns of equal width, and returns each column's middle with that percentile of its
// Y. It skips a column with too few points to tell the percentile from the maximum.
func ByColumn(points []Point, n int, percentile float64) []Point {
	low, high := corners(points)
	columns := make([][]float64, n)
	for _, p := range points {
		column := Bin(p.X, low.X, high.X, n)
		columns[column] = append(columns[column], p.Y)
	}
	var line []Point
	for i, ys := range columns {
		if rank := NearestRank(percentile, len(ys)); rank < len(ys) {
			slices.Sort(ys)
			middle := low.X + (high.X-low.X)*(float64(i)+0.5)/float64(n)
			line = append(line, Point{middle, ys[rank-1]})
		}
	}
	return line
}

// NearestRank says which of n sorted values is that percentile. It counts from 1, and agrees with a summary.
func NearestRank(percentile float64, n int) int {
	return max(1, int(math.Ceil(percentile*float64(n)/100-rounding)))
}

// Bin returns which of n equal parts of the range from low to high holds v.
func Bin(v, low, high float64, n int) int {
	if high <= low {
		return 0
	}
	return max(0, min(n-1, int((v-low)/(high-low)*float64(n))))
}
