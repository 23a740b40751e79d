package main

import (
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/scenarios"
)

// A light load finds the process asleep at each step, and most of its cost is then that of waking a second
// thread whenever one goroutine readies another. On one core none is woken. These shares of a core are low
// enough that a token seldom finds it busy, and far enough apart that the choice does not flutter.
const (
	lightUse = 0.15
	heavyUse = 0.3
	// lightFor is how long the load must have been light. A heavy one is answered at the next look.
	lightFor = time.Second
)

// cores keeps a run on one core while that is nearly idle.
type cores struct {
	single     bool
	at, heavy  time.Time // of the last look, and of the last that did not find the load light
	used       time.Duration
	setSingle  func(bool)
	processCPU func() (time.Duration, bool)
}

// coresFor leaves all cores to a scenario that can send much at once, and to a user who has chosen their number.
func coresFor(s *scenarios.Scenario) *cores {
	isSudden := func(st scenarios.Stream) bool {
		return st.Arrivals.Rate == 0 || st.Arrivals.CV > 1
	}
	c := &cores{setSingle: useOneCore, processCPU: processCPU}
	if os.Getenv("GOMAXPROCS") != "" || slices.ContainsFunc(s.Streams, isSudden) {
		c.setSingle = func(bool) {}
	}
	return c
}

func useOneCore(single bool) {
	if single {
		runtime.GOMAXPROCS(1)
	} else {
		runtime.SetDefaultGOMAXPROCS()
	}
}

// look is called a few times a second.
func (c *cores) look() {
	used, known := c.processCPU()
	now := time.Now()
	use := (used - c.used).Seconds() / now.Sub(c.at).Seconds()
	if c.at.IsZero() || !known || use > lightUse {
		c.heavy = now
	}
	c.at, c.used = now, used
	switch {
	case use > heavyUse:
		c.release()
	case !c.single && now.Sub(c.heavy) >= lightFor:
		c.single = true
		c.setSingle(true)
	}
}

func (c *cores) release() {
	if c.single {
		c.single = false
		c.setSingle(false)
	}
}
