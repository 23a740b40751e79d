package page

import (
	"fmt"
	"slices"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model"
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
			sentences = append(sentences, text.Sentence(text.Shorten(warnings[i].Message, longest)))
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
