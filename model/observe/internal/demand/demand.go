// Package demand recovers what clients wanted from a log of what happened to them.
//
// In an outage a log has too many calls, since clients retry, and too few lengths, since a call
// that failed has no reply. twins.go finds the calls that are one request, and retries.go the
// clients' rule. lengths.go fills in what is missing, and timeout.go finds when clients give up.
package demand

import (
	"errors"

	"github.com/spillway-llm/spillway/model/observe/internal/calls"
	"github.com/spillway-llm/spillway/scenarios"
)

// Demand is what was wanted in a stretch of a log.
type Demand struct {
	// Attempts are the log's calls, and Requests the first try of each. All have both their lengths.
	Attempts, Requests []calls.Call
	Client             scenarios.Client

	// Served counts the requests whose last try was ok, and Drawn those whose lengths came from others.
	Served, Drawn int
	// RetriedShare is that of the failed first tries which were followed by another.
	RetriedShare float64
	// RetriesHidden says that calls failed, and that the log cannot tell a retry from a new request.
	RetriesHidden bool
}

// Recover takes calls in order of time, and changes them.
func Recover(attempts []calls.Call) (*Demand, error) {
	donors := newDonors(attempts)
	if donors == nil {
		return nil, errors.New("no call in the log has both its token counts, so nothing shows the lengths: " +
			"have the gateway log usage, which streams report only with stream_options.include_usage")
	}
	d := &Demand{Attempts: attempts}
	chains := d.fold()
	d.Client.Timeout = timeoutOf(attempts)
	for first := range attempts {
		if chains.tries[first] > 0 {
			continue
		}
		var chain []*calls.Call
		for i := first; i >= 0; i = chains.next[i] {
			chain = append(chain, &attempts[i])
		}
		if donors.fill(chain) {
			d.Drawn++
		}
		if chain[len(chain)-1].OK() {
			d.Served++
		}
		d.Requests = append(d.Requests, attempts[first])
	}
	return d, nil
}

// Conversations groups calls, which are in order of time, by their index. A turn follows one of
// its session whose prompt was shorter, and that had had at least half of its time.
func Conversations(all []calls.Call) (conversations [][]int) {
	latest := map[uint32]int{} // by session, the conversation
	for i := range all {
		c := &all[i]
		if at, ok := latest[c.Session]; ok {
			turns := conversations[at]
			if last := &all[turns[len(turns)-1]]; c.Prompt > last.Prompt && c.Sent >= last.Sent+last.E2E()/2 {
				conversations[at] = append(turns, i)
				continue
			}
		}
		if c.Session != 0 {
			latest[c.Session] = len(conversations)
		}
		conversations = append(conversations, []int{i})
	}
	return conversations
}
