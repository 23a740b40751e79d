package calls

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/table"
	"github.com/spillway-llm/spillway/internal/textfile"
)

// row is the fields of one JSON object, one span or one line of a table. It notes the first that is bad.
type row struct {
	names   []string
	values  []gjson.Result
	problem string
}

func (r *row) reset() { r.names, r.values, r.problem = r.names[:0], r.values[:0], "" }

func (r *row) add(name string, value gjson.Result) {
	r.names, r.values = append(r.names, name), append(r.values, value)
}

// addAll takes an object's fields in one pass, since looking for each would pass over a long prompt many times.
func (r *row) addAll(object gjson.Result) {
	object.ForEach(func(name, value gjson.Result) bool {
		r.add(name.Str, value)
		return true
	})
}

func (r *row) has(name string) bool {
	for _, own := range r.names {
		if own == name {
			return true
		}
	}
	return false
}

// get returns the first of the fields that holds anything. Envoy writes a dash for nothing.
func (r *row) get(names ...string) gjson.Result {
	for _, name := range names {
		for i, own := range r.names {
			if own != name {
				continue
			}
			if v := &r.values[i]; v.Type != gjson.Null && (v.Type != gjson.String || v.Str != "" && v.Str != "-") {
				return *v
			}
		}
	}
	return gjson.Result{}
}

func (r *row) text(names ...string) string { return strings.TrimSpace(r.get(names...).String()) }

// object returns a field that holds JSON, which a database's export has as text.
func (r *row) object(names ...string) gjson.Result {
	v := r.get(names...)
	if v.Type == gjson.String {
		return gjson.Parse(v.Str)
	}
	return v
}

func (r *row) bad(name, must string) {
	if r.problem == "" {
		r.problem = fmt.Sprintf("%s must be %s", name, must)
	}
}

// number reads a value from 0 to most, and reports whether there is one.
func (r *row) number(v gjson.Result, name string, most float64) (float64, bool) {
	n, err := v.Num, error(nil)
	switch v.Type {
	case gjson.Null:
		return 0, false
	case gjson.Number:
	default:
		n, err = strconv.ParseFloat(strings.TrimSpace(v.Str), 64)
	}
	if err != nil || !(n >= 0 && n <= most) {
		r.bad(name, fmt.Sprintf("a number from 0 to %.0f", most))
		return 0, false
	}
	return n, true
}

// tokens is 0 if the row has none of the fields.
func (r *row) tokens(names ...string) int32 { return r.tokensIn(r.get(names...), names[0]) }

func (r *row) tokensIn(v gjson.Result, name string) int32 {
	n, _ := r.number(v, name, textfile.MaxTokens)
	if n != math.Trunc(n) {
		r.bad(name, "a whole number")
	}
	return int32(n)
}

// cachedIn is -1 if there is no value.
func (r *row) cachedIn(v gjson.Result) int32 {
	if n, ok := r.number(v, "the cached tokens", textfile.MaxTokens); ok {
		return int32(n)
	}
	return -1
}

func (r *row) duration(unit time.Duration, names ...string) time.Duration {
	n, _ := r.number(r.get(names...), names[0], float64(table.MaxLatency/unit))
	return time.Duration(n * float64(unit))
}

// moment reads a date, which is in UTC unless it names a zone, or a time since 1970 in any usual unit.
// It is 0 if the row has none of the fields.
func (r *row) moment(names ...string) time.Duration {
	v := r.get(names...)
	if !v.Exists() {
		return 0
	}
	text := v.Str
	if v.Type == gjson.Number {
		text = v.Raw
	}
	at, ok := parseMoment(text)
	if !ok {
		r.bad(names[0], "a date and time such as 2025-03-31T14:05:09.25Z, or a time since 1970")
	}
	return at
}

// The moments that a log may hold, in seconds since 1970: the years 2001 to 2096.
const earliest, latest = 1e9, 4e9

func parseMoment(text string) (time.Duration, bool) {
	if !strings.Contains(text, ":") {
		n, _ := strconv.ParseFloat(text, 64)
		for unit := time.Second; unit > 0; unit /= 1000 {
			if since := n * unit.Seconds(); since >= earliest && since <= latest {
				return time.Duration(math.Round(since*1e6)) * time.Microsecond, true
			}
		}
		return 0, false
	}
	text = strings.Replace(strings.TrimSuffix(text, " UTC"), " ", "T", 1)
	const zoneless = "2006-01-02T15:04:05"
	for _, layout := range []string{time.RFC3339, zoneless, zoneless + "Z07", zoneless + "Z0700"} {
		if t, err := time.Parse(layout, text); err == nil && t.Unix() >= earliest && t.Unix() <= latest {
			return time.Duration(t.UnixNano()), true
		}
	}
	return 0, false
}

// setMoments gives e its times. first and end may be 0.
func (e *entry) setMoments(start, first, end time.Duration) {
	e.Sent = start
	if end > 0 {
		e.e2e = end - start
	}
	if first > start {
		e.ttft = first - start
	}
}
