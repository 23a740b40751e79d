package hpa

import (
	"slices"
	"testing"
	"time"
)

// follow gives the replicas after each sync, for those totals of the metric.
func follow(rule Rule, replicas int, metrics ...float64) (history []int) {
	c := Controller{Rule: rule}
	for i, metric := range metrics {
		replicas = c.Sync(time.Duration(i)*SyncPeriod, replicas, metric)
		history = append(history, replicas)
	}
	return history
}

func TestRules(t *testing.T) {
	wide := Rule{Target: 10, Min: 1, Max: 100}
	windowed := Rule{Target: 10, Min: 1, Max: 100, DownWindow: time.Minute}
	for _, test := range []struct {
		name    string
		rule    Rule
		from    int
		metrics []float64
		want    []int
	}{
		{"within a tenth nothing changes", wide, 20, []float64{219, 181}, []int{20, 20}},
		{"beyond it the count is rounded up", wide, 20, []float64{221, 201}, []int{23, 21}},
		{"it adds four at a time, or doubles", wide, 1, []float64{900, 900, 900, 900}, []int{5, 10, 20, 40}},
		{"it may drop to the least at once", wide, 50, []float64{500, 0}, []int{50, 1}},
		{"the bounds hold", Rule{Target: 10, Min: 3, Max: 6}, 4, []float64{900, 0}, []int{6, 3}},
		{"a fleet outside them is first brought in", Rule{Target: 10, Min: 3, Max: 6}, 1, []float64{900}, []int{3}},
		{"the first count opens the window", windowed, 8, []float64{20, 20, 20, 20, 20}, []int{8, 8, 8, 8, 2}},
		{
			"it falls to the highest of the window", windowed, 2,
			[]float64{60, 10, 40, 10, 10, 10, 10}, []int{6, 6, 6, 6, 4, 4, 1},
		},
		{"a high recommendation of the past adds nothing", windowed, 1, []float64{900, 10}, []int{5, 5}},
	} {
		if got := follow(test.rule, test.from, test.metrics...); !slices.Equal(got, test.want) {
			t.Errorf("%s: %v, want %v", test.name, got, test.want)
		}
	}
}
