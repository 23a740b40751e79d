package table

import (
	"strings"
	"time"
	"unicode"
)

// Column is a column's place. Every cell of a missing column is blank.
type Column struct {
	index int // from 1
	name  string
	unit  time.Duration // of its times
}

// smallUnits may end a column's name in place of _s.
var smallUnits = []struct {
	suffix string
	unit   time.Duration
}{{"_ms", time.Millisecond}, {"_us", time.Microsecond}, {"_ns", time.Nanosecond}}

// Found reports whether the table has the column.
func (c Column) Found() bool { return c.index > 0 }

// Column finds the first of names. One that ends in _s is also found as _ms, _us or _ns.
func (t *Table) Column(names ...string) Column {
	for _, name := range names {
		if c := t.find(name); c.Found() {
			return c
		}
		stem, timed := strings.CutSuffix(name, "_s")
		for i := 0; timed && i < len(smallUnits); i++ {
			if c := t.find(stem + smallUnits[i].suffix); c.Found() {
				c.unit = smallUnits[i].unit
				return c
			}
		}
	}
	return Column{name: names[0], unit: time.Second}
}

func (t *Table) find(name string) Column {
	c := Column{name: name, unit: time.Second}
	for i, cell := range t.header {
		if fold(cell) != fold(name) {
			continue
		}
		if c.Found() {
			t.problems.Add(t.line, i+1, "there are two %s columns; remove one", name)
		}
		c.index = i + 1
	}
	return c
}

// Require reports each column that is missing, and whether all are there.
func (t *Table) Require(columns ...Column) bool {
	all := true
	for _, c := range columns {
		if c.Found() {
			continue
		}
		all = false
		stem, timed := strings.CutSuffix(c.name, "_s")
		if bare := t.find(stem); timed && bare.Found() {
			t.problems.Add(t.line, bare.index,
				"%s has no unit; name the column %[1]s_s for seconds or %[1]s_ms for milliseconds", stem)
		} else {
			t.problems.Add(t.line, 0, "the column %s is missing; the header has %.200q",
				c.name, strings.Join(t.header, ", "))
		}
	}
	return all
}

// fold makes "Arrival (s)" equal to arrival_s.
func fold(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			return unicode.ToLower(c)
		}
		return -1
	}, name)
}

// RequestHeader lists names that mark a header row, those of the plain request table first.
func RequestHeader() []string {
	return []string{
		"arrival_s", "input_tokens", "output_tokens", "arrival_ms", "ttft_s", "e2e_s", "status",
		"prompt_tokens", "completion_tokens", "input_length", "output_length",
		"timestamp", "ContextTokens", "GeneratedTokens", "Request tokens", "Response tokens",
		"arrived_at", "num_prefill_tokens", "num_decode_tokens", "input_toks", "output_toks",
		"input_len", "prompt_len", "output_len", "num_input_tokens", "num_output_tokens", "isl", "osl",
	}
}

// RequestColumns finds the three columns that every plain request table has.
func (t *Table) RequestColumns() (arrival, input, output Column) {
	// Vidur's arrived_at is the one name that stands for seconds with no unit.
	arrival = t.Column("arrival_s", "arrival_time_s", "timestamp_s", "send_time_s", "start_time_s", "arrived_at")
	input = t.Column("input_tokens", "prompt_tokens", "input_length",
		"num_prefill_tokens", "num_input_tokens", "input_toks", "input_len", "prompt_len", "isl")
	output = t.Column("output_tokens", "completion_tokens", "output_length",
		"num_decode_tokens", "num_output_tokens", "output_toks", "output_len", "osl")
	return arrival, input, output
}
