package gate

import (
	"context"
	"math"

	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/resample"
)

// A server that does less is quicker at it, and would pass every check of a time. These are the ways to do less.
var marks = []struct {
	name, label string
	floor       bool
	has         func(*record.Request) bool
}{
	{"unanswered", "the share of replies with no answer", false, func(r *record.Request) bool { return r.Unanswered }},
	{"malformed", "the share of replies with bad JSON or tool calls", false,
		func(r *record.Request) bool { return r.Malformed }},
	{"tool_calls", "the share of replies that call a tool", true, func(r *record.Request) bool { return r.CalledTool }},
}

// compareReplies compares what the ok replies held.
func (p pair) compareReplies(ctx context.Context) (comparisons []comparison) {
	p.run, p.base = p.run.where(isOK), p.base.where(isOK)
	if min(p.run.len(), p.base.len()) < fewestToCompare || ctx.Err() != nil {
		return nil
	}
	comparisons = p.compareLengths()
	// A prediction, an import or an older RUN does not show what its replies held.
	if showsContent := p.run.showContent() && p.base.showContent(); !showsContent {
		return comparisons
	}
	for _, mark := range marks {
		now, before := p.means(func(r *record.Request) (part, whole float64) {
			if mark.has(r) {
				return 1, 1
			}
			return 0, 1
		})
		if nothingToLose := before.Observed() == 0 && mark.floor; nothingToLose {
			continue
		}
		f := figure{&slo.Target{Unit: slo.Share, Floor: mark.floor}, mark.name}
		c := p.comparisonOf(mark.name, unitShare, now, before)
		c.label, c.floor, c.limits = mark.label, mark.floor, p.allowance.limitsOf(f, now, before)
		comparisons = append(comparisons, c)
	}
	return comparisons
}

func (a attempts) showContent() bool {
	shows := func(r *record.Request) bool { return r.Answer > 0 || r.Unanswered }
	return a.run.Kind == record.Measured && a.count(shows) > 0
}

// compareLengths lets replies be shorter by the tolerance. It leaves out runs that asked for different lengths.
func (p pair) compareLengths() []comparison {
	asked, askedBefore := p.means(func(r *record.Request) (part, whole float64) {
		return float64(r.MaxTokens), float64(min(r.MaxTokens, 1))
	})
	if p.otherWorkload && !areAlike(asked.Observed(), askedBefore.Observed(), 0) {
		return nil
	}
	now, before := p.means(replyLength)
	if known := now.Observed() > 0 && before.Observed() > 0; !known {
		return nil
	}
	c := p.comparisonOf(outputTokens, unitTokens, now, before)
	tolerated := before.Observed() / (1 + p.allowance.tolerance)
	c.label, c.floor = "the mean reply", true
	c.limits = func(risk float64) (float64, float64) {
		return tolerated, tolerated * math.Exp(-min(now.LogOver(before).Margin(risk), mostLengthNoise))
	}
	return []comparison{c}
}

// mostLengthNoise excuses replies of half the length. A spell of very short ones would pass for any amount of noise.
const mostLengthNoise = math.Ln2

func (p pair) means(of sample) (now, before resample.Statistic) {
	return p.run.samples(p.blocks, of).Ratio(), p.base.samples(p.blocks, of).Ratio()
}

func (p pair) comparisonOf(name, unit string, now, before resample.Statistic) comparison {
	return comparison{Check: Check{
		Group: Baseline, Name: name, Stream: p.stream, Unit: unit,
		Value: new(now.Observed()), Baseline: new(before.Observed()),
	}}
}
