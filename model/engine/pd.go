package engine

import (
	"slices"
	"time"
)

// decodeRank is one rank of the decode pool in PD mode. A request reserves its
// room here before prefill may start, and comes back once its KV has moved.
type decodeRank struct {
	e     *Engine
	id    int
	epoch uint64

	queue   []*Request // awaiting a reservation
	joining []*Request // transferred, awaiting the next step
	joined  []*Request // in their first step, which their first token waits for
	batch   batch
	run     decodeRun
	busy    bool
	hangUps bool

	holding, reserved int
	held              hold
	heldSince         time.Duration
}

func (d *decodeRank) reserve(r *Request) {
	r.stage, r.decoder = reserving, d
	d.queue = append(d.queue, r)
	d.grant()
}

// grant lets requests go to prefill, in order, while there is room.
func (d *decodeRank) grant() {
	e := d.e
	e.load.wait(d.held, (e.now - d.heldSince).Seconds())
	d.held, d.heldSince = notHeld, e.now
	for len(d.queue) > 0 {
		r := d.queue[0]
		// Retraction is not simulated here, so the whole output is reserved.
		need := r.PromptTokens + max(e.cfg.DecodeReserved, r.OutputTokens)
		switch {
		case e.cfg.MaxRunning > 0 && d.holding >= e.cfg.MaxRunning:
			d.held = heldBySlots
			return
		case e.cfg.DecodeTokens > 0 && d.holding > 0 && d.reserved+need > e.cfg.DecodeTokens:
			d.held = heldByKV
			return
		}
		d.queue = d.queue[1:]
		r.reserved = need
		d.holding++
		d.reserved += need
		r.worker.receive(r)
	}
}

// release frees r's reservation. The queue is served from a timer, because a
// request may end in the middle of a prefill rank's own scheduling.
func (d *decodeRank) release(r *Request) {
	if r.reserved == 0 {
		return
	}
	d.holding--
	d.reserved -= r.reserved
	if len(d.queue) > 0 {
		d.e.timers.push(timer{at: d.e.now, kind: roomFrees, rank: d.id})
	}
}

// transfer sends r's KV to its decode rank. Earlier chunks went while later ones
// were computed, so only the last is waited for.
func (e *Engine) transfer(r *Request, tokens int) {
	r.stage = moving
	e.load.Transferring++
	c := &e.cfg.Costs
	e.after(e.now+duration(c.Transfer+c.TransferToken*float64(min(tokens, e.cfg.ChunkTokens))), transferEnds, r)
}

func (d *decodeRank) receive(r *Request) {
	d.joining = append(d.joining, r)
	d.attend()
}

func (d *decodeRank) hangUp() {
	d.queue = slices.DeleteFunc(d.queue, func(r *Request) bool {
		if !r.cancelled {
			return false
		}
		d.e.end(r, Cancelled, 0)
		return true
	})
	d.grant()
	d.hangUps = true
	d.attend()
}

func (d *decodeRank) attend() {
	if !d.busy {
		d.resume()
	} else if d.run.cutAt(d.e.now) {
		d.awaitRun()
	}
}

func (d *decodeRank) awaitRun() {
	d.epoch++
	d.e.timers.push(timer{at: d.run.end(), kind: decodeEnds, epoch: d.epoch, rank: d.id})
}

func (d *decodeRank) finishRun() {
	e := d.e
	e.load.DecodeTime += (e.now - d.run.start).Seconds()
	for _, r := range d.joined {
		e.start(r)
	}
	d.joined = d.joined[:0]
	d.batch.advance(e, d.run.steps, func(r *Request) { e.end(r, Finished, 0) })
	d.resume()
}

func (d *decodeRank) resume() {
	e := d.e
	for _, r := range d.joining {
		switch {
		case r.cancelled:
			e.end(r, Cancelled, 0)
		case e.noDecode || r.OutputTokens == 1:
			e.token(r)
			e.end(r, Finished, 0)
		default:
			r.Generated++
			d.batch.add(r)
			d.joined = append(d.joined, r)
		}
	}
	d.joining = d.joining[:0]
	if d.hangUps {
		d.hangUps = false
		d.batch.removeCancelled(func(r *Request) { e.end(r, Cancelled, 0) })
	}
	if d.busy = d.batch.Len() > 0; d.busy {
		e.load.PeakRunning = max(e.load.PeakRunning, d.batch.Len())
		steps := d.batch.untilFinish()
		if len(d.joined) > 0 {
			steps = 1
		}
		d.run = d.batch.run(e, steps)
		d.awaitRun()
	}
}
