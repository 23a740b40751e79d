package sim

import (
	"time"

	"github.com/spillway-llm/spillway/model/record"
)

// A watch starts with finestLook between its moments, and doubles that whenever it has mostMoments.
const (
	finestLook  = 10 * time.Millisecond
	mostMoments = 1000
)

// watch keeps what a server's metrics would show of a draw, and where the time to each first token went.
type watch struct {
	every   time.Duration
	moments []moment
}

// moment is the fleet at one time, and the attempts that were sent from then until the next.
type moment struct {
	waiting, running int
	kvUse            float64

	started               int
	wait, load, prefilled time.Duration // summed over those
}

// look must come before the events of now, so that the moments up to then see the state that they had.
func (w *watch) look(now time.Duration, s *simulation) {
	for time.Duration(len(w.moments))*w.every <= now {
		if len(w.moments) == mostMoments {
			w.halve()
			continue
		}
		var m moment
		for _, pool := range s.pools {
			c := pool.Census()
			m.waiting, m.running = m.waiting+c.Waiting, m.running+c.Running+c.Decoding
			m.kvUse = max(m.kvUse, c.FullestKV)
		}
		w.moments = append(w.moments, m)
	}
}

func (w *watch) halve() {
	for i := range len(w.moments) / 2 {
		m, next := w.moments[2*i], w.moments[2*i+1]
		m.started += next.started
		m.wait, m.load, m.prefilled = m.wait+next.wait, m.load+next.load, m.prefilled+next.prefilled
		w.moments[i] = m
	}
	w.moments, w.every = w.moments[:len(w.moments)/2], 2*w.every
}

// start splits the TTFT of f. Loading a token from the host takes hostLoad seconds.
func (w *watch) start(f *flight, hostLoad float64) {
	m := &w.moments[f.sent/w.every]
	load := min(inSeconds(hostLoad*float64(f.HostTokens)), f.first-f.Begun)
	m.started++
	m.wait, m.load, m.prefilled = m.wait+f.Begun-f.sent, m.load+load, m.prefilled+f.first-f.Begun-load
}

func (w *watch) samples() []record.Sample {
	samples := make([]record.Sample, len(w.moments))
	for i, m := range w.moments {
		samples[i] = record.Sample{
			At: time.Duration(i) * w.every, Source: "model",
			Queued: float64(m.waiting), Running: float64(m.running), KVUsage: m.kvUse,
		}
		if m.started > 0 {
			samples[i].Values = map[string]float64{
				record.ValueStarted: float64(m.started), record.ValueWaiting: m.wait.Seconds(),
				record.ValueCacheLoad: m.load.Seconds(), record.ValuePrefill: m.prefilled.Seconds(),
			}
		}
	}
	return samples
}
