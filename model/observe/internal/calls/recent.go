package calls

// recent remembers the latest calls by their ids, in bounded memory, to find those that are logged twice.
type recent struct{ newer, older map[callKey]*Call }

type callKey struct {
	id             uint32
	prompt, output int32
}

// recentCalls are remembered at least. Two entries of one call are written within moments of each other.
const recentCalls = 1 << 15

func keyOf(e *entry) callKey { return callKey{hash(e.id), e.Prompt, e.Output} }

// repeats reports whether e is a call that was seen before. That one then gains what only e knows.
func (r *recent) repeats(e *entry) bool {
	if e.id == "" {
		return false
	}
	key := keyOf(e)
	earlier := r.newer[key]
	if earlier == nil {
		earlier = r.older[key]
	}
	if earlier == nil || e.Sent > earlier.Ended() || earlier.Sent > e.Ended() {
		return false
	}
	if earlier.TTFT() == 0 && e.TTFT() > 0 {
		earlier.SetTimes(max(e.Sent-earlier.Sent, 0)+e.TTFT(), max(earlier.Ended(), e.Ended())-earlier.Sent)
	}
	earlier.Cached = max(earlier.Cached, e.Cached)
	return true
}

func (r *recent) remember(e *entry, kept *Call) {
	if e.id == "" {
		return
	}
	if r.newer == nil || len(r.newer) >= recentCalls {
		r.newer, r.older = make(map[callKey]*Call, recentCalls), r.newer
	}
	r.newer[keyOf(e)] = kept
}
