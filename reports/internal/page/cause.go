package page

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports/internal/plot"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// With no targets to go by, a run has failed if it loses more than mostLost of its requests, or if it is overloaded:
// in its worst stretch, longQueue requests wait, for longWait seconds and mostlyWaiting of their TTFT.
const (
	mostLost      = 0.01
	longQueue     = 5
	longWait      = 2
	mostlyWaiting = 0.75

	fullKV = 0.95
)

// diagnosis is why a run went as it did.
type diagnosis struct {
	plot.Strain
	summary *record.Summary
	verdict slo.Verdict
	timed   bool
}

func diagnose(r *plot.Run) diagnosis {
	strain, timed := r.Strain()
	return diagnosis{strain, &r.Summary, r.Verdict, timed}
}

func (d diagnosis) waitingShare() float64 { return d.Worst.Waiting / d.Worst.Total() }

func (d diagnosis) queued() bool { return d.timed && d.MostWaiting > 1 && d.waitingShare() > 0.5 }

func (d diagnosis) overloaded() bool {
	long := d.queued() && d.MostWaiting >= longQueue && d.Worst.Waiting >= longWait*d.Worst.Attempts
	return long && d.waitingShare() >= mostlyWaiting
}

func (d diagnosis) lostShare() float64 {
	final := &d.summary.Final
	return float64(final.Requests-final.Outcomes.OK) / float64(max(final.Requests, 1))
}

// erred reports whether most losses are errors that no overload explains.
func (d diagnosis) erred() bool {
	o := d.summary.Outcomes
	return o.Failed > o.Rejected+o.Abandoned && !d.overloaded()
}

// failure is the headline of a run that has no targets and has failed by any standard, and else empty.
func (d diagnosis) failure() (status, headline string) {
	s := d.summary
	switch lost := d.lostShare(); {
	case lost > mostLost && d.erred():
		return "Failed", units.Share(lost) + " of the requests got no answer, mostly through errors."
	case lost > mostLost:
		return "Overloaded", "The server was overloaded: " + units.Share(lost) + " of the requests got no answer."
	case d.overloaded():
		return "Overloaded", "The server was overloaded: users waited up to " + text.Seconds(s.TTFT.Max) +
			" for an answer to start."
	}
	return "", ""
}

// causes puts first what accounts for the most.
func (d diagnosis) causes() []string {
	ofWaits := []string{d.ofWaits(), d.ofRoom()}
	if d.erred() {
		return append([]string{d.ofLosses(), d.ofReplies()}, ofWaits...)
	}
	if pace := d.ofReplies(); pace != "" {
		return append(append([]string{pace}, ofWaits...), d.ofLosses())
	}
	return append(ofWaits, d.ofLosses())
}

func (d diagnosis) ofWaits() string {
	switch {
	case !d.timed || d.Worst.Total() == 0:
		return ""
	case d.summary.Buffered():
		return "Replies were held back or not streamed, so a TTFT here is that of a whole reply, and shows no cause."
	case d.queued():
		return fmt.Sprintf("%s Up to %s waited, and at worst %s of the time to a first token was spent in the queue.",
			d.ofDemand(), text.Figure(d.MostWaiting), units.Share(d.waitingShare()))
	case d.Worst.CacheLoad > d.Worst.Prefill:
		return "Queueing was not the cause of the longest waits: they went on loading prompts from the host cache."
	}
	return fmt.Sprintf("At most %s waited at once. The slowest stretch had a mean TTFT of %s, "+
		"which went mostly on the requests' own work, such as prefill, and not on queueing.",
		text.CountOf(int(d.MostWaiting), "request"), text.Seconds(d.Worst.MeanTTFT()))
}

func (d diagnosis) ofDemand() string {
	came, started := text.CountOf(d.Arrived, "attempt"), text.Figure(d.StartRate)
	if d.summary.Final.Requests == d.summary.Requests {
		came = text.CountOf(d.Arrived, "request")
	}
	if d.AtOnce || d.To == d.From {
		return fmt.Sprintf("%s came at once, and the server could start %s a second.", came, started)
	}
	return fmt.Sprintf("In the %s from %s on, %s came, or %s a second, and the server could start %s a second.",
		units.Duration(d.To-d.From), units.Duration(d.From), came,
		text.Figure(float64(d.Arrived)/(d.To-d.From).Seconds()), started)
}

func (d diagnosis) ofRoom() string {
	if d.queued() && d.FullestKV >= fullKV {
		return "The KV pool, the GPU memory for running requests, was full."
	}
	return ""
}

// ofReplies speaks of a miss that lies after the first token.
func (d diagnosis) ofReplies() string {
	slowReplies := func(f slo.Finding) bool {
		afterWait := strings.HasPrefix(f.Key, "e2e_") && !d.queued()
		return f.Missed && (afterWait || strings.HasPrefix(f.Key, "itl_") || strings.HasPrefix(f.Key, "max_gap_"))
	}
	if !d.timed || !slices.ContainsFunc(d.verdict, slowReplies) {
		return ""
	}
	return fmt.Sprintf("Replies were slow after their first token, at %s a token, with up to %.0f running at once.",
		text.Seconds(d.summary.ITL.Mean), max(d.MostRunning, 1))
}

var lossReasons = map[string]string{
	record.ReasonQueueFull:    "were turned away at the limit on the queue",
	record.ReasonInFlight:     "were turned away at the limit on requests in flight",
	record.ReasonTokenBacklog: "were turned away at the limit on waiting tokens",
	record.ReasonQueueTimeout: "were turned away after waiting too long",
	record.ReasonShed:         "were turned away by the server",
	record.ReasonTimeout:      "outlasted the client's time-out",
	record.ReasonInterrupted:  "were cut off when the run was stopped",
	record.ReasonOutage:       "found the server down",
	record.ReasonClient:       "failed on the load generator's own machine",
	record.ReasonBadRequest:   "were refused as invalid or too long",
	record.ReasonServerError:  "met an error in the server",
	record.ReasonBadStream:    "had a reply that was cut or unreadable",
	"kv_transfer":             "failed on the way from a prefill server to a decode server",
	"stalled":                 "hung in the server",
}

// ofLosses names the most common reason.
func (d diagnosis) ofLosses() string {
	counts := d.summary.Reasons
	if len(counts) == 0 {
		return ""
	}
	top := slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
	how := cmp.Or(lossReasons[top], "ended with the reason "+text.Shorten(top, text.LongestName))
	return fmt.Sprintf("Of the attempts, %s %s.", units.Share(float64(counts[top])/float64(d.summary.Requests)), how)
}
