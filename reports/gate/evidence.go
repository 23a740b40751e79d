package gate

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

const (
	// An attempt was held up by the client if it left later than both of these. The first is beyond the jitter of
	// a timer on a busy machine, and a delay below the second hardly changes the queue that the attempt meets.
	lateAfter       = 50 * time.Millisecond
	lateShareOfTTFT = 0.1
	// mostLatePercent of the attempts may be late, as so few lie beyond every quantile that an SLO can bound.
	mostLatePercent = 1
)

// checkEvidence asks whether a run can be judged.
func (r *Result) checkEvidence(s subject) {
	check := func(name, problem, otherwise string) {
		r.add(Check{
			Group: Evidence, Name: s.checkName() + "_" + name, Passed: problem == "",
			Message: "the " + s.role + " " + cmp.Or(problem, otherwise),
		})
	}
	check("complete", s.incompleteness(), "is complete")
	check("served", s.emptiness(), "has "+text.CountOf(s.ok.len(), "ok attempt"))
	if s.Kind == record.Predicted {
		check("costed", s.missingCost(), "was predicted with a prefill cost")
	} else {
		check("on_time", s.clientLimit(), "was not limited by the client")
	}
}

func (s subject) checkName() string { return strings.ReplaceAll(s.role, " ", "_") }

// Each of the following completes "the run …" with a problem and its fix, or is empty.

func (s subject) incompleteness() string {
	switch {
	case !s.Complete && s.Stopped != "":
		return "is incomplete (" + s.Stopped + "): run it again to its end"
	case !s.Complete:
		return "is incomplete: run it again to its end"
	case s.Shards > 1:
		return fmt.Sprintf("is shard %d/%d, only a part of the load: join the shards with spillway merge",
			s.Shard, s.Shards)
	}
	return ""
}

func (s subject) emptiness() string {
	switch {
	case s.Len() == 0:
		return "is empty: it needs a scenario that sends requests"
	case s.all.len() == 0:
		return "is all warm-up: shorten warmup, or run for longer"
	case s.ok.len() == 0:
		return fmt.Sprintf("has no ok attempt among its %s: it needs a server that serves some of the load",
			units.Count(s.all.len()))
	}
	return ""
}

func (s subject) missingCost() string {
	if s.Warned(string(warn.NoPrefillRate)) {
		return "was predicted with no prefill.tokens_per_s, so its prompts cost nothing: set it, or fit a deployment"
	}
	return ""
}

func (s subject) clientLimit() string {
	if unsent := s.all.count(func(r *record.Request) bool { return r.Reason == record.ReasonClient }); unsent > 0 {
		return fmt.Sprintf("was limited by the client: %s never left it; "+
			"raise its limits on open files and ports, or use --shard", text.CountOf(unsent, "attempt"))
	}
	tolerated := lateAfter
	if s.ok.len() > 0 {
		median := figureNamed(ttftP50).of(s.ok)
		tolerated = max(tolerated, time.Duration(lateShareOfTTFT*median*float64(time.Second)))
	}
	late := s.all.count(func(r *record.Request) bool { return r.Sent-r.Scheduled > tolerated })
	if 100*late <= mostLatePercent*s.all.len() {
		return ""
	}
	return fmt.Sprintf("was limited by the client: %s of %s left more than %s late, and %d%% may; "+
		"run it from a less busy machine, or use --shard",
		units.Count(late), text.CountOf(s.all.len(), "attempt"), units.Duration(tolerated), mostLatePercent)
}
