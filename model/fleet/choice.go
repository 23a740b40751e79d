package fleet

import (
	"fmt"
	"slices"

	"github.com/spillway-llm/spillway/model/deploy"
)

// Choice is one kind of fleet for one number of users, with what the search found of it.
type Choice struct {
	// Varied holds KEY=VALUE for each key of [Options.Vary] but growth.
	Varied []string
	// Kind is colocated, PD or separate pools, and says if it keeps the present settings.
	Kind   string
	Growth float64
	// Fleet is nil if none was found for that many users. Its prediction is empty if it was not simulated.
	Fleet *Option
	// Reason says why it is not among [Sizing.Options], if it is for the scenario's own growth.
	Reason string
}

func (z *sizer) choiceOf(l *layout, asItIs bool) Choice {
	c := Choice{Varied: l.varied, Kind: "colocated", Growth: growthOf(z.whole.Scenario)}
	switch {
	case len(l.apart) > 0:
		c.Kind = "separate pools"
	case l.base != nil && l.base.Mode == deploy.PD:
		c.Kind = "PD"
	}
	if asItIs {
		c.Kind += ", present settings"
	}
	return c
}

// ruleOutLayout says why no fleet of a layout is an option.
func (z *sizer) ruleOutLayout(l *layout, format string, args ...any) {
	c := z.choiceOf(l, false)
	c.Reason = fmt.Sprintf(format, args...)
	z.ruledOut = append(z.ruledOut, RuledOut{z.describe(l, nil), c.Reason})
	z.passedOver = append(z.passedOver, c)
}

// ruleOutFleet says why a fleet that was found is no option.
func (z *sizer) ruleOutFleet(f *fleet, format string, args ...any) {
	c := z.choiceOf(f.layout, f.asItIs)
	if c.Reason = fmt.Sprintf(format, args...); f.bench.users == 1 { // or else its size is for fewer users
		c.Fleet = new(z.sketch(f, f.bench.withSpares(f.d), f.bench != z.whole))
	}
	z.ruledOut = append(z.ruledOut, RuledOut{z.describe(f.layout, f.d), c.Reason})
	z.passedOver = append(z.passedOver, c)
}

// choices lists the options, then the best for other numbers of users, and then the rest, each once.
func (z *sizer) choices(fleets []*fleet, options []Option, grown []Choice) (choices []Choice) {
	for i, f := range fleets {
		c := z.choiceOf(f.layout, f.asItIs)
		c.Fleet = &options[i]
		choices = append(choices, c)
	}
	for _, c := range slices.Concat(grown, z.passedOver) {
		alike := func(other Choice) bool {
			return other.Kind == c.Kind && other.Growth == c.Growth && slices.Equal(other.Varied, c.Varied)
		}
		if !slices.ContainsFunc(choices, alike) {
			choices = append(choices, c)
		}
	}
	return choices
}
