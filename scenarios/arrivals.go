package scenarios

import (
	"cmp"
	"math"
	"time"
)

// Kinds of arrivals.
const (
	asRecorded = "" // no key is set, so a trace or a replay keeps its own times
	burst      = "burst"
	poisson    = "poisson"
	constant   = "constant"
	gamma      = "gamma"
	closed     = "closed"
)

const (
	// horizon is the latest send time. It is far from overflowing a Duration.
	horizon = 100 * 365 * 24 * time.Hour
	// countless is more arrivals than any scenario may have, and fits an int everywhere.
	countless = math.MaxInt32
)

func seconds(s float64) time.Duration {
	return time.Duration(math.Round(min(s*float64(time.Second), float64(horizon))))
}

// kind is the type of arrivals, given or implied.
func (a *Arrivals) kind() string {
	switch {
	case a.Type != "":
		return a.Type
	case a.Size > 0:
		return burst
	case a.Concurrency > 0:
		return closed
	case a.CV > 0:
		return gamma
	case a.Rate > 0 || a.RampTo != nil || len(a.Stages) > 0:
		return poisson
	}
	return asRecorded
}

func hasRate(kind string) bool { return kind == poisson || kind == constant || kind == gamma }

// timed reports whether the arrivals end at a set time.
func (a *Arrivals) timed() bool { return a.Duration > 0 || len(a.Stages) > 0 }

// width is the conversations in a burst, or the clients in a closed loop, under load.
func (a *Arrivals) width(load float64) int {
	scaled := math.Round(float64(cmp.Or(a.Size, a.Concurrency)) * load)
	return max(1, int(min(scaled, countless)))
}

func (a *Arrivals) bursts() int {
	switch {
	case a.Every <= 0:
		return 1
	case a.Bursts > 0:
		return a.Bursts
	}
	return int((a.Duration + a.Every - 1) / a.Every)
}

// inBursts is the conversations of all bursts together.
func (a *Arrivals) inBursts(load float64) float64 {
	return float64(a.width(load)) * float64(a.bursts())
}

// ramp is a period, in seconds, over which the rate runs straight from one
// value to another.
type ramp struct{ length, from, to float64 }

func (r ramp) arrivals() float64 { return r.length * (r.from + r.to) / 2 }

// timeOf returns how far into the ramp n arrivals are expected. It solves
// n = from·t + slope·t²/2, by the form of the root that stays exact as the slope goes to 0.
func (r ramp) timeOf(n float64) float64 {
	if n <= 0 {
		return 0
	}
	slope := (r.to - r.from) / r.length
	return 2 * n / (r.from + math.Sqrt(max(0, r.from*r.from+2*slope*n)))
}

func (a *Arrivals) ramps(load float64) []ramp {
	stages := a.Stages
	if len(stages) == 0 {
		stages = []Stage{{Duration: cmp.Or(a.Duration, horizon), Rate: &a.Rate, RampTo: a.RampTo}}
	}
	ramps := make([]ramp, len(stages))
	rate := 0.0
	for i, stage := range stages {
		if stage.Rate != nil {
			rate = *stage.Rate * load
		}
		from := rate
		if stage.RampTo != nil {
			rate = *stage.RampTo * load
		}
		ramps[i] = ramp{length: stage.Duration.Seconds(), from: from, to: rate}
	}
	return ramps
}

// renewal makes arrivals at a rate that may change.
//
// It draws independent gaps of mean 1, and then stretches time: an arrival
// whose gaps add up to n comes when the rate has made n expected. Another load
// or ramp therefore moves the same conversations, and draws no others.
type renewal struct {
	kind    string
	shape   float64 // of gamma gaps
	key     uint64
	ramps   []ramp  // those not yet over
	elapsed float64 // seconds before ramps[0]
	reached float64 // arrivals expected since ramps[0] began
}

func (a *Arrivals) renewal(key uint64, load float64) renewal {
	shape := math.Pow(cmp.Or(a.CV, 1), -2) // a gamma's standard deviation over its mean is 1/√shape
	return renewal{kind: a.kind(), shape: shape, key: key, ramps: a.ramps(load)}
}

// next returns the time of arrival i. Call it for every i in turn.
func (r *renewal) next(i int) (time.Duration, bool) {
	// Rounding must not pull an arrival that falls on a stage's end into that stage.
	const nearlyAll = 1 - 1e-12
	r.reached += r.gap(i)
	for len(r.ramps) > 0 && r.reached >= r.ramps[0].arrivals()*nearlyAll {
		r.reached = max(0, r.reached-r.ramps[0].arrivals())
		r.elapsed += r.ramps[0].length
		r.ramps = r.ramps[1:]
	}
	if len(r.ramps) == 0 {
		return 0, false
	}
	return seconds(r.elapsed + r.ramps[0].timeOf(r.reached)), true
}

// gap is the gap before arrival i, in units of the mean gap.
func (r *renewal) gap(i int) float64 {
	d := diceFor(r.key, i, 0, forGap)
	switch {
	case r.kind == poisson:
		return d.exponential()
	case r.kind == gamma:
		return d.gamma(r.shape) / r.shape
	case i == 0:
		return 0 // even gaps start at once
	}
	return 1
}

// limit is the most conversations that st starts, or trace entries that it sends.
func (st *Stream) limit(c scale) int {
	a := &st.Arrivals
	unread := st.recording == nil && st.replays() || st.unread()
	empty := st.recording != nil && len(st.recording.entries) == 0
	switch {
	case unread || empty:
		return 0
	case a.kind() == burst:
		return int(min(a.inBursts(c.traffic()), countless))
	case a.Count > 0:
		return c.grown(a.Count)
	case a.timed():
		return countless
	case st.recording != nil:
		return c.grown(len(st.recording.entries))
	}
	return 0
}

// conversations is how many st is expected to start. For a closed loop that
// runs for a time, it is the least: one for each client.
func (st *Stream) conversations(c scale) float64 {
	a, load := &st.Arrivals, c.traffic()
	limit := float64(st.limit(c))
	onlyTimeEndsIt := a.timed() && a.Count == 0
	switch kind := a.kind(); {
	case limit == 0:
		return 0
	case kind == burst:
		return a.inBursts(load)
	case kind == closed && onlyTimeEndsIt:
		return float64(a.width(load))
	case hasRate(kind) && onlyTimeEndsIt:
		return a.expected(load)
	case hasRate(kind):
		return min(limit, a.expected(load))
	}
	return limit
}

// expected is the arrivals that the rate makes, if no count stops it.
func (a *Arrivals) expected(load float64) (arrivals float64) {
	for _, r := range a.ramps(load) {
		arrivals += r.arrivals()
	}
	return arrivals
}

// lastStart returns, in seconds, about when st starts its last conversation.
func (st *Stream) lastStart(c scale) (last float64, known bool) {
	a := &st.Arrivals
	last = a.Start.Seconds()
	switch kind := a.kind(); {
	case kind == burst:
		return last + float64(a.bursts()-1)*a.Every.Seconds(), true
	case kind == asRecorded:
		if !st.hasItsTrace() || len(st.recording.entries) == 0 {
			return 0, false
		}
		return last + st.recording.entry(len(st.recording.entries)-1).At.Seconds()/c.load, true
	case a.timed():
		for _, r := range a.ramps(1) {
			last += r.length
		}
		return math.Nextafter(last, 0), true // nothing starts at the end itself
	case kind == closed || st.limit(c) == 0:
		return 0, false
	}
	return last + float64(st.limit(c))/(a.Rate*c.traffic()), true
}

// Size returns the expected number of requests, retries aside, without drawing
// them. A closed loop that runs for a time counts one conversation a client.
func (s *Scenario) Size() int {
	return int(math.Round(min(s.size(), countless)))
}

func (s *Scenario) size() (requests float64) {
	for i := range s.Streams {
		st := &s.Streams[i]
		requests += st.conversations(s.scale()) * st.meanTurns()
	}
	return requests
}
