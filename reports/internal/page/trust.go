package page

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// deciding are the warnings that could turn a verdict, the gravest first. The first screen has room for a few.
var deciding = []warn.Code{
	warn.NoPrefillRate, warn.PoorFit, warn.ClientBehind, warn.ClientResources, warn.BufferedStream,
	warn.CostsNotScaled, warn.CostUnknown, warn.EstimatedHardware, warn.DeviceTokensUnknown, warn.TransferAssumed,
	warn.Marginal, warn.NearLimit, warn.PriceAssumed, warn.SettingNotSimulated, warn.Extrapolated, warn.PeakMissed,
	warn.HiCacheDoesNotFit, warn.LoadRateUnknown, warn.CacheAboveIntended, warn.OutputLength, warn.HiddenReasoning,
	warn.LengthsAssumed, warn.NoSendTimes,
}

// assumptions are the gravest of the warnings, but for those that the verdict has said.
func assumptions(warnings []record.Warning, said ...warn.Code) (sentences []string) {
	const shown, longest = 2, 240
	for _, code := range deciding {
		i := slices.IndexFunc(warnings, func(w record.Warning) bool { return w.Code == string(code) })
		if i >= 0 && len(sentences) < shown && !slices.Contains(said, code) {
			first, _ := firstSentence(warnings[i].Message)
			sentences = append(sentences, text.Sentence(text.Shorten(first, longest)))
		}
	}
	return sentences
}

// doubtCodes are those of the warnings that repeat the doubts of a plan or a fleet.
var doubtCodes = []warn.Code{warn.PoorFit, warn.CostUnknown, warn.EstimatedHardware}

// basisOf says what a prediction's costs rest on.
func basisOf(d *model.Deployment) string {
	switch {
	case d == nil:
		return "This is a prediction."
	case d.Fit.Quality == "":
		return "This is a prediction from speeds that were given, and that no fit has checked."
	}
	return fmt.Sprintf("This is a prediction from a %s fit to measurements.", d.Fit.Quality)
}

// gapsOf names what d leaves out, where that flatters a prediction and no axis supplies it.
func gapsOf(d *model.Deployment, axes []plan.Axis, s *record.Summary) (sentences []string) {
	if s.OutputTokens > s.Outcomes.OK && s.ITL.Max == 0 {
		sentences = append(sentences, "The cost of decoding is unknown, so replies take no time in it.")
	}
	varied := slices.ContainsFunc(axes, func(a plan.Axis) bool { return strings.EqualFold(a.Key, "kv.device_tokens") })
	if d != nil && d.KV.DeviceTokens == 0 && !varied && s.HitRate > 0 {
		sentences = append(sentences, "The size of the KV pool is unknown, so its cache never runs out.")
	}
	return sentences
}

func confirmed(c plan.Confirmation) string {
	return fmt.Sprintf("It met the targets on %d of %s.", c.Passed, text.CountOf(c.Draws, "fresh random draw"))
}

func spreadOf(interval *model.Interval) string {
	if interval == nil {
		return ""
	}
	low, high := text.Seconds(interval.TTFTP99[0]), text.Seconds(interval.TTFTP99[1])
	if low == high {
		return ""
	}
	return fmt.Sprintf("Nine runs in ten should have a p99 TTFT of %s to %s.", low, high)
}
