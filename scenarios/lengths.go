package scenarios

import (
	"cmp"
	"math"
	"slices"

	"github.com/spillway-llm/spillway/internal/textfile"
)

// z99 is the 99th percentile of the standard normal distribution.
const z99 = 2.3263478740408408

func (l *Length) draw(d dice) int {
	var x float64
	switch l.Dist {
	case "uniform":
		return l.Min + int(d.uniform()*float64(l.Max-l.Min+1))
	case "exponential":
		x = float64(l.Mean) * d.exponential()
	case "lognormal":
		sigma := l.Sigma
		if l.P99 > 0 {
			sigma = math.Log(float64(l.P99)/float64(l.Median)) / z99
		}
		x = float64(l.Median) * math.Exp(sigma*d.normal())
	default:
		return l.Value
	}
	return max(int(min(math.Round(x), float64(cmp.Or(l.Max, textfile.MaxTokens)))), l.Min, 1)
}

// popularity returns the running total of the groups' weights, or nil when
// they are all alike.
func (p Prefix) popularity() []float64 {
	if p.Zipf == 0 || p.Groups <= 1 {
		return nil
	}
	totals := make([]float64, p.Groups)
	sum := 0.0
	for k := range totals {
		sum += math.Pow(float64(k+1), -p.Zipf)
		totals[k] = sum
	}
	return totals
}

func (p Prefix) draw(d dice, popularity []float64) int {
	if popularity == nil {
		return int(d.uniform() * float64(max(p.Groups, 1)))
	}
	group, _ := slices.BinarySearch(popularity, d.uniform()*popularity[len(popularity)-1])
	return group
}
