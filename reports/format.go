package reports

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
)

// figure writes v to three significant digits, or whole from 100 up, with commas between thousands.
func figure(v float64) string {
	if math.Abs(v) < 99.95 {
		return strconv.FormatFloat(significant(v, 3), 'f', -1, 64)
	}
	digits := strconv.FormatFloat(math.Abs(v), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if v < 0 {
		return "-" + digits
	}
	return digits
}

// significant rounds v to so many significant digits.
func significant(v float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', digits-1, 64), 64)
	return rounded
}

func count(n int) string { return units.Count(n) }

// countOf writes "1 request" or "2 requests".
func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}

func seconds(s float64) string {
	return units.Duration(time.Duration(math.Round(s * float64(time.Second))))
}

func share(f float64) string { return units.Share(f) }

// signed writes a difference to one decimal, with its sign unless it rounds to zero.
func signed(v float64, unit string) string {
	text := strconv.FormatFloat(math.Abs(v), 'f', 1, 64)
	switch {
	case text == "0.0":
		return text + unit
	case v < 0:
		return "-" + text + unit
	}
	return "+" + text + unit
}

// list joins items as a sentence does: "a, b and c".
func list(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// capital raises the first letter of s, unless s opens with a key, a flag or a file's name.
func capital(s string) string {
	word, _, _ := strings.Cut(s, " ")
	if word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyz,:") != "" {
		return s
	}
	return strings.ToUpper(s[:1]) + s[1:]
}

// sentence gives a message, which is written like an error, a capital and a full stop.
func sentence(s string) string { return capital(strings.TrimSuffix(s, ".")) + "." }
