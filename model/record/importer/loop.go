package importer

import (
	"slices"
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// What makes send times look like a closed loop's. Times are shares of the median latency.
const (
	togetherWithin = 1.0 / 4   // the clients' first requests are sent within this
	promptWithin   = 1.0 / 20  // a client may take this long to send its next, as with a tokenizer
	instantWithin  = 1.0 / 200 // so soon after an end that a send is hardly chance
	roundingWithin = 1.0 / 100 // times in a file are rounded by up to this, or a millisecond
	promptPercent  = 90        // of the later requests are prompt in a loop that has no gaps
	leastEvidence  = 4         // prompt requests; fewer happen by chance in open traffic
)

// loop is what send times show of a closed loop.
type loop struct {
	peak   int  // the most requests in flight; 0 if that cannot be told
	closed bool // so many were sent at once, and then one as soon as another ended
	gaps   bool // that holds only at first, as in a sample of the rows
}

// lacksEnd reports whether r is a reply whose end was not recorded.
func lacksEnd(r *record.Request) bool { return r.Outcome == record.OK && r.E2E == 0 }

// wasShed also holds for a rejection inside a 200, which has no times.
func wasShed(r *record.Request) bool { return r.Outcome == record.Rejected || r.E2E == 0 }

// loop looks at requests that are in order of sending.
//
// With N clients in a closed loop, request N+k is sent when the k-th to end has
// ended. So it takes the most in flight for N, and looks at how long each later
// request was sent after its end.
func (b *benchmark) loop() loop {
	if b.has(lacksEnd) {
		return loop{}
	}
	median := record.NewStats(b.times(func(r *record.Request) time.Duration { return r.E2E })).P50
	sent := b.times(func(r *record.Request) time.Duration { return r.Sent })
	ends := b.times(func(r *record.Request) time.Duration { return r.Sent + r.E2E })
	slices.Sort(ends)
	within := func(share float64) time.Duration { return time.Duration(share * median * float64(time.Second)) }

	peak := mostInFlight(sent, ends, min(within(roundingWithin), time.Millisecond))
	later := sent[peak:]
	prompt, leading := 0, 0 // leading counts the instant ones before any that is not
	for k := range later {
		idle := later[k] - ends[k]
		if idle <= within(promptWithin) {
			prompt++
		}
		if idle <= within(instantWithin) && leading == k {
			leading++
		}
	}

	gaps := prompt*100 < len(later)*promptPercent
	together := sent[peak-1]-sent[0] <= within(togetherWithin)
	followsEnds := leading >= leastEvidence || prompt >= leastEvidence && !gaps
	// A server's own cap also admits one as another ends, but it rejects the rest.
	capped := b.has(wasShed)
	return loop{peak: peak, closed: together && followsEnds && !capped, gaps: gaps}
}

func (b *benchmark) times(of func(*record.Request) time.Duration) []time.Duration {
	times := make([]time.Duration, b.Len())
	for i, r := range b.All() {
		times[i] = of(r)
	}
	return times
}

// mostInFlight takes an end that is within rounding after a send to have come before it.
func mostInFlight(sent, ends []time.Duration, rounding time.Duration) (peak int) {
	ended := 0
	for i := range sent {
		for ended < i && ends[ended] <= sent[i]+rounding {
			ended++
		}
		peak = max(peak, i+1-ended)
	}
	return peak
}

// closedLoopTimes returns when so many clients would send the requests, each
// taking the next as its last one ends.
func (b *benchmark) closedLoopTimes(clients int) []time.Duration {
	free := make([]time.Duration, clients) // when each client is, in rising order
	sent := make([]time.Duration, b.Len())
	for i, r := range b.All() {
		sent[i], free = free[0], free[1:]
		end := sent[i] + r.E2E
		at, _ := slices.BinarySearch(free, end)
		free = slices.Insert(free, at, end)
	}
	return sent
}
