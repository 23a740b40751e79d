package engine

import "time"

type timerKind uint8

const (
	passEnds timerKind = iota
	decodeEnds
	reachesScheduler
	transferEnds
	hangUpSeen
	waitExpires
	routerExpires
	routerFrees
	roomFrees
)

// timer is a future event. Nothing is removed early: a timer whose owner has
// moved on to another epoch is skipped when its time comes.
type timer struct {
	at      time.Duration
	seq     uint64
	kind    timerKind
	epoch   uint64
	request *Request
	rank    int
}

// timers is a heap by time, then by order of creation. It is written out because
// container/heap would allocate for every timer.
type timers struct {
	heap []timer
	seq  uint64
}

func (a *timer) before(b *timer) bool { return a.at < b.at || a.at == b.at && a.seq < b.seq }

func (q *timers) push(t timer) {
	q.seq++
	t.seq = q.seq
	q.heap = append(q.heap, t)
	i := len(q.heap) - 1
	for ; i > 0 && t.before(&q.heap[(i-1)/2]); i = (i - 1) / 2 {
		q.heap[i] = q.heap[(i-1)/2]
	}
	q.heap[i] = t
}

func (q *timers) pop() timer {
	top, n := q.heap[0], len(q.heap)-1
	last, i := q.heap[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && q.heap[child+1].before(&q.heap[child]) {
			child++
		}
		if !q.heap[child].before(&last) {
			break
		}
		q.heap[i], i = q.heap[child], child
	}
	q.heap[i] = last
	q.heap = q.heap[:n]
	return top
}
