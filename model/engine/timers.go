package engine

import "time"

type timerKind uint8

const (
	// These belong to a request.

	takenIn timerKind = iota
	reachesScheduler
	transferEnds
	backoffEnds
	hangUpSeen
	limiterExpires
	prefillLimitExpires
	waitExpires
	bootstrapExpires
	transferExpires

	// These have an index, of a gang, a limiter, a resize or a replica.

	passEnds
	roomFrees
	placeFrees
	resizeDue
	replicaReady
)

// timer is a future event. Nothing is removed early: a timer whose owner has
// moved on to another epoch is skipped when its time comes.
type timer struct {
	request *Request
	epoch   uint64
	index   int32
	kind    timerKind
}

// set adds a timer. Those of one instant fire in the order in which they were set.
func (e *Engine) set(when time.Duration, t timer) {
	e.timersSet++
	e.timers.Push(int64(when), e.timersSet, t)
}

// remind sets a timer that has an index.
func (e *Engine) remind(when time.Duration, kind timerKind, index int) {
	e.set(when, timer{kind: kind, index: int32(index)})
}

// at sets a timer for r.
func (e *Engine) at(when time.Duration, kind timerKind, r *Request) {
	e.set(when, timer{kind: kind, epoch: r.epoch, request: r})
}

// within sets a time-out for r, unless it is zero.
func (e *Engine) within(timeout time.Duration, kind timerKind, r *Request) {
	if timeout > 0 {
		e.at(e.now+timeout, kind, r)
	}
}

func (e *Engine) live(t timer) bool {
	if t.request != nil {
		return t.epoch == t.request.epoch && t.request.stage != ended
	}
	return t.kind != passEnds || t.epoch == e.gangs[t.index].epoch
}

func (e *Engine) fire(t timer) {
	switch r := t.request; t.kind {
	case passEnds:
		e.gangs[t.index].finish()
	case roomFrees:
		e.gangs[t.index].attend()
	case placeFrees:
		e.router.limiters[t.index].drain()
	case resizeDue:
		e.resize(e.cfg.Resizes[t.index])
	case replicaReady:
		e.replicas[t.index].ready()
	case takenIn:
		r.replica.handOver(r)
	case reachesScheduler:
		e.deliver(r)
	case transferEnds:
		r.decoder.receive(r)
	case backoffEnds:
		e.router.dispatch(r)
	case hangUpSeen:
		e.abort(r, 0)
	case bootstrapExpires, transferExpires:
		e.expireInPD(r, t.kind)
	default:
		e.expire(r, t.kind)
	}
}

// expire ends r if it is still where the time-out was set to find it.
func (e *Engine) expire(r *Request, kind timerKind) {
	switch {
	case kind == limiterExpires && r.stage == atRouter:
		e.router.leave(r, RouterTimeout)
	case kind == prefillLimitExpires && r.stage == atPrefillLimit:
		e.router.leave(r, PrefillTimeout)
	case kind == waitExpires && r.stage == waiting && e.now-r.queued >= e.cfg.WaitingTimeout:
		e.abort(r, WaitingTimeout) // unless a retraction has restarted its wait
	}
}

// expireInPD is expire for the two time-outs of PD mode. After the first, a request
// still waits for room on its decode rank, and holds it until the second.
func (e *Engine) expireInPD(r *Request, kind timerKind) {
	switch {
	case kind == bootstrapExpires && r.stage == reserving:
		if r.givenUp = true; e.cfg.TransferTimeout == 0 {
			e.abort(r, BootstrapTimeout)
		}
	case kind == transferExpires && r.stage == stranded:
		e.abort(r, BootstrapTimeout)
	case kind == transferExpires && r.stage < transferred:
		e.abort(r, TransferTimeout)
	}
}
