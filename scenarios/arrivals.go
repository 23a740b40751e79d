package scenarios

import (
	"math"
	"time"
)

// Kinds of arrivals.
const (
	burst    = "burst"
	poisson  = "poisson"
	constant = "constant"
	gamma    = "gamma"
	closed   = "closed"
)

// horizon is the latest send time. It is far from overflowing a Duration.
const horizon = 100 * 365 * 24 * time.Hour

func seconds(s float64) time.Duration {
	return time.Duration(math.Round(min(s*1e9, float64(horizon))))
}

// kind is the type of arrivals, given or implied, or "" if no key is set.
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
	return ""
}

// scale applies load to a whole number of conversations or clients.
func scale(n int, load float64) int {
	return max(1, int(min(math.Round(float64(n)*load), math.MaxInt32)))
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

// ramp is a period, in seconds, over which the rate runs straight from one
// value to another.
type ramp struct{ length, from, to float64 }

func (r ramp) arrivals() float64 { return r.length * (r.from + r.to) / 2 }

// timeOf returns how far into the ramp n arrivals are expected.
func (r ramp) timeOf(n float64) float64 {
	if n <= 0 {
		return 0
	}
	// This root of the quadratic stays exact as the slope goes to 0.
	slope := (r.to - r.from) / r.length
	return 2 * n / (r.from + math.Sqrt(max(0, r.from*r.from+2*slope*n)))
}

func (a *Arrivals) ramps(load float64) []ramp {
	stages := a.Stages
	if len(stages) == 0 {
		stages = []Stage{{Duration: a.Duration, Rate: &a.Rate, RampTo: a.RampTo}}
		if a.Duration == 0 {
			stages[0].Duration = horizon
		}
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
		ramps[i] = ramp{stage.Duration.Seconds(), from, rate}
	}
	return ramps
}

// renewal makes arrivals at a rate. It draws a process of rate 1 and stretches
// time to fit, so that another load or ramp moves the same conversations.
type renewal struct {
	kind    string
	shape   float64 // of gamma gaps
	key     uint64
	ramps   []ramp  // those not yet over
	elapsed float64 // seconds before ramps[0]
	reached float64 // arrivals expected since ramps[0] began
}

// next returns the time of arrival i. Call it for every i in turn.
func (r *renewal) next(i int) (time.Duration, bool) {
	switch d := diceFor(r.key, i, 0, forGap); {
	case r.kind == poisson:
		r.reached += d.exponential()
	case r.kind == gamma:
		r.reached += d.gamma(r.shape) / r.shape
	case i > 0:
		r.reached++
	}
	// The margin keeps an arrival that falls on a stage's end out of that stage.
	for len(r.ramps) > 0 && r.reached >= r.ramps[0].arrivals()*(1-1e-12) {
		r.reached = max(0, r.reached-r.ramps[0].arrivals())
		r.elapsed += r.ramps[0].length
		r.ramps = r.ramps[1:]
	}
	if len(r.ramps) == 0 {
		return 0, false
	}
	return seconds(r.elapsed + r.ramps[0].timeOf(r.reached)), true
}

// limit is the most conversations that st starts, or trace entries that it sends.
func (st *Stream) limit(load float64) int {
	a := &st.Arrivals
	switch {
	case st.recording != nil && len(st.recording.entries) == 0, st.recording == nil && st.replays():
		return 0
	case a.kind() == burst:
		return int(min(float64(scale(a.Size, load))*float64(a.bursts()), math.MaxInt32))
	case a.Count > 0:
		return a.Count
	case a.Duration > 0 || len(a.Stages) > 0:
		return math.MaxInt32
	case st.recording != nil:
		return len(st.recording.entries)
	}
	return 0
}

// conversations is how many st is expected to start. For a closed loop that
// runs for a time, it is the least: one for each client.
func (st *Stream) conversations(load float64) float64 {
	n := float64(st.limit(load))
	switch a := &st.Arrivals; a.kind() {
	case burst:
		if n > 0 {
			return float64(scale(a.Size, load)) * float64(a.bursts())
		}
	case closed:
		if a.Duration > 0 && a.Count == 0 {
			return min(n, float64(scale(a.Concurrency, load)))
		}
	case poisson, constant, gamma:
		expected := 0.0
		for _, r := range a.ramps(load) {
			expected += r.arrivals()
		}
		if n == math.MaxInt32 && a.Count == 0 {
			return expected
		}
		return min(n, expected)
	}
	return n
}

// Size returns the expected number of requests, retries aside, without drawing
// them. A closed loop that runs for a time counts one conversation a client.
func (s *Scenario) Size() int {
	return int(math.Round(min(s.size(), math.MaxInt32)))
}

func (s *Scenario) size() float64 {
	total := 0.0
	for i := range s.Streams {
		total += s.Streams[i].conversations(s.load()) * float64(max(s.Streams[i].Turns, 1))
	}
	return total
}
