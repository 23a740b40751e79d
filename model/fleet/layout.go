package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/evaluate"
	"github.com/spillway-llm/spillway/model/internal/hosttier"
	"github.com/spillway-llm/spillway/model/internal/lever"
	"github.com/spillway-llm/spillway/model/internal/sim"
	"github.com/spillway-llm/spillway/model/internal/variant"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	// mostVariants bounds the grid of Options.Vary, as each is a search of its own.
	mostVariants = 64
	growthKey    = "growth"
)

// layout is a kind of fleet, whose size and settings are to be found.
type layout struct {
	// varied are the values of Options.Vary, and sets all the overrides that make base of the given deployment.
	varied, sets []string
	base         *deploy.Deployment
	// apart are the streams that have pools of their own.
	apart   []string
	assumed []record.Warning

	tier   hosttier.Tier
	served bool // some fleet of this kind meets the SLO on the sample
}

// variants lists the combinations of Options.Vary.
func (z *sizer) variants(s *scenarios.Scenario, d *deploy.Deployment) ([][]string, error) {
	variants := [][]string{nil}
	for i, axis := range z.Vary {
		if err := checkAxis(axis, z.Vary[:i], s, d); err != nil {
			return nil, fmt.Errorf("--vary %s: %w", axis.Key, err)
		}
		if strings.EqualFold(axis.Key, growthKey) {
			continue
		}
		if len(variants)*len(axis.Values) > mostVariants {
			return nil, fmt.Errorf("--vary makes over %d combinations, the most that size searches: "+
				"give fewer values, or use sweep", mostVariants)
		}
		var longer [][]string
		for _, variant := range variants {
			for _, value := range axis.Values {
				longer = append(longer, append(slices.Clone(variant), axis.Key+"="+value))
			}
		}
		variants = longer
	}
	return variants, nil
}

func checkAxis(axis plan.Axis, earlier []plan.Axis, s *scenarios.Scenario, d *deploy.Deployment) error {
	switch key := strings.ToLower(axis.Key); {
	case slices.ContainsFunc(earlier, func(other plan.Axis) bool { return strings.EqualFold(other.Key, key) }):
		return errors.New("it is varied twice: join its values in one list")
	case key == growthKey:
		_, err := growthsOf(axis)
		return err
	case config.HasKey(s, key):
		return errors.New("fleets for different scenarios cannot be compared: use --set, or vary growth")
	case !config.HasKey(d, key):
		return config.UnknownKey(axis.Key, s, d)
	case key == "replicas" || key == "decode.replicas" || strings.HasPrefix(key, "scaling"):
		return errors.New("size finds the replicas itself: leave it out, or use sweep")
	}
	return nil
}

// pinned reports whether Options.Vary decides a key or a section.
func (z *sizer) pinned(key string) bool {
	return slices.ContainsFunc(z.Vary, func(axis plan.Axis) bool {
		varied := strings.ToLower(axis.Key)
		return varied == key || strings.HasPrefix(varied, key+".")
	})
}

func (z *sizer) layouts(variants [][]string) (layouts []*layout) {
	for _, varied := range variants {
		l := z.layoutOf(varied, nil)
		if l == nil {
			continue
		}
		kinds := []*layout{l}
		if other := z.inOtherMode(l); other != nil {
			kinds = append(kinds, other)
		}
		for _, kind := range kinds {
			apart := (&lever.Panel{Workload: z.whole.Workload}).Apart()
			if kind.base.Mode != deploy.PD && len(apart) > 0 {
				split := *kind
				split.apart = apart
				kinds = append(kinds, &split)
			}
		}
		layouts = append(layouts, kinds...)
	}
	return layouts
}

// layoutOf is nil for one that is ruled out.
func (z *sizer) layoutOf(varied, more []string) *layout {
	v, err := z.maker.Make(slices.Concat(varied, more)...)
	l := &layout{varied: varied, sets: v.Sets, base: v.Deployment, assumed: v.Assumed}
	if err == nil {
		l.tier, err = hosttier.New(l.base)
	}
	if err == nil && z.maker.Unscaled(l.base) != "" {
		err = errors.New("--vary: " + z.maker.Unscaled(l.base))
	}
	switch {
	case errors.Is(err, deploy.ErrDoesNotFit):
		z.ruleOutLayout(l, "%s", err)
	case err != nil:
		z.Fail(err)
	default:
		why := cmp.Or(z.whyTooSmall(l), z.whyTooSlow(l))
		if why == "" {
			return l
		}
		z.ruleOutLayout(l, "%s", why)
	}
	return nil
}

func (z *sizer) inPresentMode(l *layout) bool {
	return (l.base.Mode == deploy.PD) == (z.given.Mode == deploy.PD)
}

// inOtherMode is a colocated layout in PD mode, or the reverse. It is nil if that cannot be advised.
func (z *sizer) inOtherMode(l *layout) *layout {
	d := l.base
	roles, _ := lever.Engine(d).PDRoles()
	switch {
	case z.pinned("mode"):
		return nil
	case d.Mode == deploy.PD:
		sets := []string{"mode=colocated"}
		if d.Decode.Replicas > 0 {
			sets = append(sets, "decode.replicas=null")
		}
		if len(d.Scaling) > 0 {
			sets = append(sets, "scaling=null")
		}
		return z.layoutOf(l.varied, sets)
	case roles == nil:
		z.ruleOutOnce("PD", "we know no flags that start "+lever.Engine(d).Title+" in PD mode. "+
			"To compare it all the same, add --vary mode=colocated,pd")
		return nil
	case !lever.HasDecodeCost(d):
		z.ruleOutOnce("PD", "the cost of decoding is unknown")
		return nil
	}
	sets := []string{"mode=pd"}
	if d.Router.Kind == "" || lever.Router(d).PDSwitch() == nil {
		sets = append(sets, "router.kind="+lever.HardCapRouter().Name, "router.policy="+lever.PolicyOf(d))
	}
	if slices.ContainsFunc(d.Tenants, func(t deploy.Tenant) bool { return t.Replicas > 0 }) {
		sets = append(sets, "tenants=null")
	}
	return z.layoutOf(l.varied, sets)
}

func (z *sizer) ruleOutOnce(name, reason string) {
	if out := (RuledOut{name, reason}); !slices.Contains(z.ruledOut, out) {
		z.ruledOut = append(z.ruledOut, out)
	}
}

func (z *sizer) whyTooSmall(l *layout) string {
	d := l.base
	if d.MayNotFit(z.given) {
		return variant.UnknownWeights
	}
	pool := cmp.Or(d.KV.DeviceTokens, math.MaxInt)
	if d.Mode == deploy.PD && d.Decode.DeviceTokens > 0 {
		pool = min(pool, d.Decode.DeviceTokens)
	}
	// An SLO may make room for prompts that the present servers cannot hold either.
	forgiven := z.whole.Scenario.SLO.MaxFailed != nil && pool >= z.given.KV.DeviceTokens
	if pool > z.traffic.longest || forgiven {
		return ""
	}
	return fmt.Sprintf("its KV pool holds %s tokens, and the longest prompt has %s",
		units.Count(pool), units.Count(z.traffic.longest))
}

// whyTooSlow finds a target that a replica for each request would still miss.
func (z *sizer) whyTooSlow(l *layout) string {
	s := z.traffic.few
	if s.Size() > 10*sampleRequests {
		s = z.sample.Scenario
	}
	alone := sim.Alone(z.Context(), s, l.base, func(*record.Request) bool { return true })
	misses := evaluate.Missed(slo.Judge(s, &alone))
	if len(misses) == 0 {
		return ""
	}
	return fmt.Sprintf("even with an idle replica for each request, and all that repeats cached, %s",
		evaluate.DescribeMiss(misses[0], &alone))
}

// describe names a layout, with the settings of d if that is not nil.
func (z *sizer) describe(l *layout, d *deploy.Deployment) string {
	words := slices.DeleteFunc(slices.Clone(l.varied), func(set string) bool { // those have words of their own
		return strings.HasPrefix(set, "mode=") || d != nil && strings.HasPrefix(set, lever.RouterPolicy+"=")
	})
	switch {
	case l.base == nil || z.inPresentMode(l) && l.base.Mode != deploy.PD && len(l.apart) == 0 && d == nil:
	case len(l.apart) > 0:
		words = append(words, "separate pools")
	case l.base.Mode == deploy.PD:
		words = append(words, "PD")
	default:
		words = append(words, "colocated")
	}
	if d != nil {
		words = append(words, settingsOf(d)...)
	}
	return cmp.Or(strings.Join(words, ", "), "this server")
}
