package engine

import "testing"

func TestRarerCosts(t *testing.T) {
	with := func(change func(*Costs)) Config {
		costs := roundCosts
		change(&costs)
		return Config{Costs: costs}
	}
	floor := with(func(c *Costs) { c.Floor = 0.5 })
	intake := with(func(c *Costs) { c.Intake = 2 })
	checkTimings(t, map[string]timing{
		"a short pass takes the floor": {floor, []arrival{ask(0, 0, 128, 2)}, []int{500}, []int{625}},
		"a long one does not":          {floor, []arrival{ask(0, 0, 1024, 1)}, []int{1000}, []int{1000}},
		"a step grows with the root of its batch": {
			with(func(c *Costs) { c.StepRoot = 0.25 }),
			[]arrival{ask(0, 0, 256, 2), ask(0, 1, 256, 2), ask(0, 2, 256, 2), ask(0, 3, 256, 2)},
			[]int{250, 1000, 1000, 1000}, []int{1625, 1625, 1625, 1625},
		},
		"only a rank that decodes holds an arrival": {
			with(func(c *Costs) { c.HeldSteps = 4 }),
			[]arrival{ask(0, 0, 1024, 9), ask(1100, 1, 1024, 1)}, []int{1000, 2625}, []int{3000, 2625},
		},
		"intake alone": {intake, []arrival{ask(0, 0, 1024, 1)}, []int{3000}, []int{3000}},
		"a request also waits for the intake of one that came meanwhile": {
			intake, []arrival{ask(0, 0, 1024, 1), ask(1000, 1, 1024, 1)}, []int{5000, 6000}, []int{5000, 6000},
		},
	})
}
