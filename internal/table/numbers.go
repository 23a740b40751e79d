package table

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
)

// MaxLatency bounds how long one request may take.
const MaxLatency = 30 * 24 * time.Hour

var (
	// grouped matches a whole number with separators between its thousands.
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}((,\d{3})+|(\.\d{3})+)$`)
	spacers = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "_", "")
	marks   = strings.NewReplacer(",", "", ".", "")

	errAmbiguous = errors.New("could be a decimal or thousands; save the table without thousands separators")
)

// bad reports a cell of the current row, with a phrase that says why.
func (t *Table) bad(c Column, why string) {
	if text := t.Text(c); text == "" {
		t.Problem(c, "%s is empty", c.name)
	} else {
		t.Problem(c, "%s %.40q %s", c.name, text, why)
	}
}

// Count reads a whole number of at least least, such as 15000, 15_000 or 15k.
func (t *Table) Count(c Column, least int) int {
	n, err := strconv.Atoi(t.Text(c))
	if err != nil {
		n, err = t.spelledCount(spacers.Replace(t.Text(c)))
	}
	switch {
	case errors.Is(err, errAmbiguous):
		t.bad(c, err.Error())
	case err != nil:
		t.bad(c, "is not a whole number")
	case n < least || n > textfile.MaxTokens:
		t.bad(c, "must be from "+strconv.Itoa(least)+" to "+units.Count(textfile.MaxTokens))
	default:
		return n
	}
	return 0
}

// spelledCount reads a count that is more than plain digits.
func (t *Table) spelledCount(s string) (int, error) {
	if !grouped.MatchString(s) {
		return units.ParseCount(strings.Replace(s, ",", ".", 1))
	}
	digits := marks.Replace(s)
	oneMark := len(s)-len(digits) == 1
	english := t.csv.Comma == ',' && !t.decimalComma // points are decimal, and commas mark thousands
	switch {
	case oneMark && english && strings.Contains(s, "."):
		return strconv.Atoi(strings.TrimSuffix(s, ".000"))
	case oneMark && !english && strings.HasSuffix(s, "000"):
		return 0, errAmbiguous // 15.500 is not whole, so it has to mean thousands, but 15.000 may mean either
	}
	return strconv.Atoi(digits)
}

// Number reads a number that need not be whole, such as 0.25, 1024.5 or 15k.
func (t *Table) Number(c Column) float64 {
	f, err := t.number(spacers.Replace(t.Text(c)))
	switch {
	case errors.Is(err, errAmbiguous):
		t.bad(c, err.Error())
	case err != nil || math.IsNaN(f) || math.IsInf(f, 0):
		t.bad(c, "is not a number")
	case f < 0:
		t.bad(c, "cannot be below 0")
	default:
		return f
	}
	return 0
}

func (t *Table) number(s string) (float64, error) {
	if t.decimalComma && grouped.MatchString(s) && strings.Contains(s, ".") {
		return 0, errAmbiguous
	}
	s, err := t.withPoint(s)
	if err != nil {
		return 0, err
	}
	if f, err := strconv.ParseFloat(s, 64); err == nil {
		return f, nil
	}
	n, err := units.ParseCount(s)
	return float64(n), err
}

// Duration reads a latency: a number in the column's unit, or one with its own, such as 250ms.
func (t *Table) Duration(c Column) time.Duration {
	d, err := t.seconds(c)
	switch {
	case errors.Is(err, errAmbiguous):
		t.bad(c, err.Error())
	case err != nil:
		t.bad(c, "is not a time such as 0.25 or 250ms")
	case d < 0 || d > MaxLatency:
		t.bad(c, "must be from 0 to 30 days, counted from when the request was sent")
	default:
		return d
	}
	return 0
}

// seconds reads a cell as a time. A number too large to be one gives strconv.ErrRange.
func (t *Table) seconds(c Column) (time.Duration, error) {
	t.notePoint(c, t.Text(c))
	s, err := t.withPoint(t.Text(c))
	if err != nil {
		return 0, err
	}
	if d, ok := Scale(s, c.unit); ok {
		return d, nil
	}
	if f, err := strconv.ParseFloat(s, 64); err == nil && !math.IsNaN(f) && !math.IsInf(f, 0) {
		return 0, strconv.ErrRange
	}
	return units.ParseDuration(s)
}

// withPoint rewrites a number so that its only mark is a decimal point.
func (t *Table) withPoint(s string) (string, error) {
	if strings.Trim(s, "0123456789.") == "" {
		return s, nil
	}
	s = spacers.Replace(s)
	comma, point := strings.LastIndexByte(s, ','), strings.LastIndexByte(s, '.')
	switch {
	case comma < 0:
		return s, nil
	case point >= 0: // with both marks, the later is the decimal one
		mark := max(comma, point)
		if !grouped.MatchString(s[:mark]) {
			return "", strconv.ErrSyntax
		}
		return marks.Replace(s[:mark]) + "." + s[mark+1:], nil
	case grouped.MatchString(s) && !t.decimalComma:
		return "", errAmbiguous
	}
	s = strings.Replace(s, ",", ".", 1)
	if _, err := strconv.ParseFloat(s, 64); err == nil {
		t.decimalComma = true
	}
	return s, nil
}

// Scale converts a decimal number of units, and reports whether it is one that a Duration can hold.
func Scale(number string, unit time.Duration) (time.Duration, bool) {
	const (
		longest = 1 << 62 // nanoseconds, so that two can be added
		// From here on the whole part is taken apart: a float64 cannot hold an epoch time to the nanosecond.
		large = 1e6
	)
	f, err := strconv.ParseFloat(number, 64)
	if inRange := math.Abs(f*float64(unit)) < longest; err != nil || !inRange { // NaN is not in range
		return 0, false
	}
	var whole int64
	if f >= large && !strings.ContainsAny(number, "eExX_") {
		before, after, _ := strings.Cut(number, ".")
		whole, _ = strconv.ParseInt(before, 10, 64) // both are parts of a number that parsed
		f, _ = strconv.ParseFloat("0."+after, 64)
	}
	return time.Duration(whole)*unit + time.Duration(math.Round(f*float64(unit))), true
}
