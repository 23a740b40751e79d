package plan

import "slices"

// tradeOff runs the scenario's own draw at limits around the advised one. It
// also notes the smallest of them that meets an SLO which the advice misses.
func (f *findings) tradeOff() []LimitPoint {
	l := limiterOf(f.given)
	advised, current := f.requests.limit, l.get(f.given)
	centre := advised
	if centre == 0 {
		centre = f.guess(f.given, l, f.overload)
	}
	limits := []int{centre / 4, centre / 2, centre, centre + max(1, centre/4), centre * 2, centre * 4, current}
	limits = slices.DeleteFunc(limits, func(n int) bool { return n == 0 })
	slices.Sort(limits)
	limits = append(slices.Compact(limits), 0)

	points := make([]LimitPoint, len(limits))
	met := make([]bool, len(limits))
	open := unlimited(f.deployment)
	each(len(limits), func(i int) bool {
		n := limits[i]
		d := l.with(open, n)
		s := f.simulate(f.scenario, d, f.trial(0, nil)).Summary
		met[i] = meets(f.scenario, s)
		points[i] = LimitPoint{
			Limit: n, TTFTP50S: s.TTFT.P50, TTFTP99S: s.TTFT.P99, RejectedRate: s.RejectedRate,
			AbandonedRate: s.AbandonedRate, Goodput: s.Goodput, Current: n == current, Advised: n > 0 && n == advised,
		}
		if queued := n * l.copies(d); n > 0 && queued <= maxHeld {
			points[i].OverloadTTFTP99S = f.simulate(f.sustained(d, f.overload, float64(queued)), d, f.trial(0, nil)).Summary.TTFT.P99
		}
		return true
	})
	if i := slices.Index(met, true); i >= 0 && len(f.missed) > 0 && (limits[i] > advised || limits[i] == 0) {
		f.looser = &points[i]
	}
	return points
}
