package engine

import (
	"slices"
	"time"
)

// Census is the fleet at one moment, as an autoscaler and a bill see it. In PD mode it is of the prefill replicas.
type Census struct {
	// Ready replicas serve, Starting ones do not yet, and Draining ones finish what they had when they were removed.
	Ready, Starting, Draining int
	// The rest are over the ready ones.
	Waiting, Running, UsedTokens int
	// Decoding counts the requests that run on the decode replicas of PD mode.
	Decoding int
	// FullestKV is the share of its pool that the fullest rank of either side uses. It is 0 for a pool without end.
	FullestKV float64
}

// Census counts the fleet as it is after the last Advance.
func (e *Engine) Census() (c Census) {
	p := &e.prefill
	p.draining = slices.DeleteFunc(p.draining, func(m *replica) bool { return m.target.Load() == 0 })
	c.Draining = len(p.draining)
	for _, m := range p.members {
		if m.starting {
			c.Starting++
			continue
		}
		c.Ready++
		for _, w := range m.workers {
			c.Waiting, c.Running = c.Waiting+w.queue.len, c.Running+w.running
			c.UsedTokens += w.cache.Used()
			c.notePool(w.cache.Used(), e.cfg.DeviceTokens)
		}
	}
	for _, m := range e.decode.members {
		for _, d := range m.decoders {
			c.Decoding += d.batch.len()
			c.notePool(d.used(), e.cfg.DecodeTokens)
		}
	}
	return c
}

func (c *Census) notePool(used, size int) {
	if size > 0 {
		c.FullestKV = max(c.FullestKV, min(float64(used)/float64(size), 1))
	}
}

// Resize advances to now and changes the number of replicas, whatever to.At says.
func (e *Engine) Resize(now time.Duration, to Resize) {
	e.Advance(now)
	e.resize(to)
}
