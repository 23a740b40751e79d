package units

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// roundsToOne is the least that three figures print as 1. From there on, the next unit is used.
const roundsToOne = 0.9995

// Duration prints d to about three figures: 850 µs, 12.5 ms, 146 s, 12.5 min,
// 2 h. Seconds run up to ten minutes, so that TTFTs compare at a glance.
func Duration(d time.Duration) string {
	switch s := math.Abs(d.Seconds()); {
	case d == 0:
		return "0 s"
	case s < roundsToOne/1000:
		return figures(d.Seconds()*1e6) + " µs"
	case s < roundsToOne:
		return figures(d.Seconds()*1e3) + " ms"
	case s < 10*60:
		return figures(d.Seconds()) + " s"
	case s < 2*60*60:
		return figures(d.Minutes()) + " min"
	}
	return figures(d.Hours()) + " h"
}

// Count prints n with its thousands marked: 15,000.
func Count[N ~int | ~int64](n N) string {
	s := strconv.FormatInt(int64(n), 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Share prints a share from 0 to 1 as a percentage. Only exactly none is 0%,
// and only all is 100%.
func Share(f float64) string {
	switch {
	case f > 0 && f < 0.0001:
		return "<0.01%"
	case f >= roundsToOne && f < 1:
		return ">99.9%"
	case f < 0.01:
		return decimals(f*100, 2) + "%"
	}
	return decimals(f*100, 1) + "%"
}

// Seconds is Duration for a time in seconds.
func Seconds(s float64) string { return Duration(time.Duration(s * float64(time.Second))) }

// HoursInMonth turns a cost for an hour into one for a mean month.
const HoursInMonth = 730

// Money writes an amount in no currency: to the cent below a thousand, or to three figures below 1.
func Money(f float64) string {
	const whole = 999.995
	switch {
	case f >= whole:
		return Count(int64(math.Round(f)))
	case f >= 1:
		return strconv.FormatFloat(f, 'f', 2, 64)
	}
	return figures(f)
}

// GB prints a size given in units of 10^9 bytes: 37.5 GB.
func GB(f float64) string { return figures(f) + " GB" }

// Quote prints a user's text inside a message: quoted, escaped and cut short.
func Quote(s string) string {
	const most = 60
	if runes := []rune(s); len(runes) > most {
		s = string(runes[:most]) + "…"
	}
	return strconv.Quote(s)
}

// figures keeps three significant figures, and every whole digit.
func figures(f float64) string {
	switch size := math.Abs(f); {
	case size >= 1000*roundsToOne && size < maxExact:
		return Count(int64(math.Round(f)))
	case size > 0 && size < 100:
		return decimals(f, 2-int(math.Floor(math.Log10(size))))
	}
	return decimals(f, 0)
}

// decimals rounds to so many places, and drops the zeros at the end.
func decimals(f float64, places int) string {
	s := strconv.FormatFloat(f, 'f', places, 64)
	if strings.Contains(s, ".") {
		s = strings.TrimSuffix(strings.TrimRight(s, "0"), ".")
	}
	return s
}
