package gate

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
)

// An attempt was held up by the client if it left later than both of these.
const (
	lateAfter       = 50 * time.Millisecond
	lateShareOfTTFT = 0.1
)

// checkEvidence asks whether a run can be judged. The subject is "run" or "baseline".
func (r *Result) checkEvidence(subject string, run *record.Run, all attempts) (sound bool) {
	sound = true
	add := func(name, problem, otherwise string) {
		sound = sound && problem == ""
		r.Checks = append(r.Checks, Check{
			Group: Evidence, Name: subject + "_" + name, Passed: problem == "",
			Message: "the " + subject + " " + cmp.Or(problem, otherwise),
		})
	}
	ok := all.ok()
	add("complete", incompleteness(run), "is complete")
	add("served", emptiness(run, all, ok), "has "+countOf(len(ok), "ok attempt"))
	if run.Kind == record.Predicted {
		problem := ""
		if run.Warned("no_prefill_rate") {
			problem = "was predicted with no prefill.tokens_per_s, so its prompts cost nothing: set it, or fit a deployment"
		}
		add("costed", problem, "was predicted with a prefill cost")
	} else {
		add("on_time", clientLimit(all, ok), "was not limited by the client")
	}
	return sound
}

func incompleteness(run *record.Run) string {
	switch {
	case !run.Complete && run.Stopped != "":
		return "is incomplete (" + run.Stopped + "): run it again to its end"
	case !run.Complete:
		return "is incomplete: run it again to its end"
	case run.Shards > 1:
		return fmt.Sprintf("is shard %d/%d, only a part of the load: join the shards with spillway merge", run.Shard, run.Shards)
	}
	return ""
}

func emptiness(run *record.Run, all, ok attempts) string {
	switch {
	case len(run.Requests) == 0:
		return "is empty: it needs a scenario that sends requests"
	case len(all) == 0:
		return "is all warm-up: shorten warmup, or run for longer"
	case len(ok) == 0:
		return "has no ok attempt among its " + units.Count(len(all)) + ": it needs a server that serves some of the load"
	}
	return ""
}

func clientLimit(all, ok attempts) string {
	if unsent := all.where(func(r *record.Request) bool { return r.Reason == record.ReasonClient }); len(unsent) > 0 {
		return fmt.Sprintf("was limited by the client: %s never left it; raise its limits on open files and ports, or use --shard",
			countOf(len(unsent), "attempt"))
	}
	tolerated := lateAfter
	if len(ok) > 0 {
		tolerated = max(tolerated, time.Duration(lateShareOfTTFT*ok.quantile(1, 50, ttft).observed(1)*1e9))
	}
	late := all.where(func(r *record.Request) bool { return r.Sent-r.Scheduled > tolerated })
	if 100*len(late) <= len(all) {
		return ""
	}
	return fmt.Sprintf("was limited by the client: %s of %s left more than %s late, and 1%% may; run it from a less busy machine, or use --shard",
		units.Count(len(late)), countOf(len(all), "attempt"), units.Duration(tolerated))
}

func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return units.Count(n) + " " + noun
}
