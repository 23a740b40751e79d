package history

import (
	"fmt"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
)

// Span is a stretch of time. Moments count from 1970, or from any start where a source has no dates.
type Span struct{ From, To time.Duration }

// Moment converts a time to the clock of a Span.
func Moment(t time.Time) time.Duration { return time.Duration(t.UnixNano()) }

// Time is the reverse of Moment.
func Time(moment time.Duration) time.Time { return time.Unix(0, int64(moment)).UTC() }

// Length is how long s lasts.
func (s Span) Length() time.Duration { return s.To - s.From }

// Holds reports whether a moment lies in s, ends included.
func (s Span) Holds(moment time.Duration) bool { return s.From <= moment && moment <= s.To }

// Within returns the part of s that lies in other. Its length is not above 0 if there is none.
func (s Span) Within(other Span) Span { return Span{max(s.From, other.From), min(s.To, other.To)} }

// Parts cuts s into n equal spans.
func (s Span) Parts(n int) []Span {
	edge := func(i int) time.Duration { return s.To - time.Duration(float64(s.Length())*float64(n-i)/float64(n)) }
	parts, from := make([]Span, n), s.From
	for i := range parts {
		parts[i] = Span{from, edge(i + 1)}
		from = parts[i].To
	}
	return parts
}

// Dated reports whether the moments are dates, and not offsets from the start of a file.
func (s Span) Dated() bool {
	const longestOffset = 20 * 365 * 24 * time.Hour
	return s.From > longestOffset
}

// String gives dates as --from and --to take them.
func (s Span) String() string {
	if !s.Dated() {
		return fmt.Sprintf("%s to %s", units.Duration(s.From), units.Duration(s.To))
	}
	return fmt.Sprintf("%s to %s", Time(s.From).Format(time.RFC3339), Time(s.To).Format(time.RFC3339))
}

// Busiest returns the run of n consecutive parts whose weights add up to the most.
func Busiest(parts []Span, weights []float64, n int) Span {
	n = min(max(n, 1), len(parts))
	var sum, most float64
	best := n - 1
	for i, weight := range weights {
		if sum += weight; i >= n {
			sum -= weights[i-n]
		}
		if i >= n-1 && sum > most {
			best, most = i, sum
		}
	}
	return Span{parts[best-n+1].From, parts[best].To}
}
