package reports

import (
	"cmp"
	"fmt"
	"io"
	"math"

	"github.com/spillway-llm/spillway/model"
)

var queueAssumptions = map[string]string{
	"burst":   "all arrive at once",
	"M/D/1":   "equal service times, no limit",
	"M/G/1":   "these service times, no limit",
	"M/M/1/K": "exponential service times, K places",
	"M/G/1/K": "these service times, K places",
}

// WriteClosedForm writes the textbook view of the named load, with the arithmetic behind each
// figure. It starts with an empty line, and writes nothing for nil.
func WriteClosedForm(w io.Writer, name string, c *model.ClosedForm) error {
	if c == nil {
		return nil
	}
	service, perRank := seconds(c.Service), ""
	if c.Ranks > 1 {
		perRank = " / " + countOf(c.Ranks, "rank")
	}
	sums := newTable()
	sums.add("service time", fmt.Sprintf("%s = %s new tokens / %s tok/s, with a spread (CV) of %.2f",
		service, figure(c.NewTokens), figure(c.NewTokens/c.Service), c.ServiceCV))
	if c.ArrivalsPerS > 0 {
		sums.add("utilisation", fmt.Sprintf("%s = %s attempts/s x %s%s", share(c.Utilisation), figure(c.ArrivalsPerS*float64(c.Ranks)), service, perRank))
	}
	sums.add("all the work", fmt.Sprintf("%s = %s x %s%s", seconds(c.Work), countOf(c.Attempts, "attempt"), service, perRank))
	sums.add("drain time", fmt.Sprintf("%s = %s in the longest backlog x %s", seconds(c.Drain), figure(c.Backlog), service))
	if c.Places > 0 {
		sums.add("places (K)", count(c.Places)+" on a rank, waiting or in prefill")
	}
	text := "\n" + wrap("", "To check by hand: "+cmp.Or(name, "the load")+" with prefill alone, one request at a time") + sums.text()

	queues := newTable("queue", "mean TTFT", "rejected", "assumes")
	for _, q := range c.Queues {
		queues.add(q.Name, seconds(q.TTFTMean), share(math.Round(q.RejectedRate*1e6)/1e6), queueAssumptions[q.Name])
	}
	if len(queues.Rows) > 0 {
		text += "\n" + queues.text()
	} else {
		text += wrap("  ", "Work arrives faster than it is done, so TTFT grows for as long as the load lasts.")
	}
	_, err := io.WriteString(w, text)
	return err
}
