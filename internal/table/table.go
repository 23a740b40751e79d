// Package table reads CSV as spreadsheets and scripts write it: with any of
// four separators, title and blank rows, and columns in any order and case.
package table

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/spillway-llm/spillway/internal/textfile"
)

const (
	maxTitleRows   = 50
	maxHeaderBytes = 64 << 10
)

// Table is a table being read, row by row. Methods that read a cell report a
// bad one to the table's Problems and return zero, so that all can be listed at once.
type Table struct {
	problems *textfile.Problems
	csv      *csv.Reader
	rowBytes *rowLimit
	header   []string
	line     int // of the header
	row      []string
	rows     int

	decimalComma bool // a cell has shown that commas are decimal marks
	dates        dateReader
}

// Open finds the header: the first row that has the most of the known names.
// It returns nil, having reported why, if there is none.
func Open(r *bufio.Reader, problems *textfile.Problems, known ...string) *Table {
	t := &Table{problems: problems, rowBytes: &rowLimit{r: r}}
	best, comma, first := 0, ',', ""
	var below strings.Builder // what was read past the best header so far
	for line, titles := 1, 0; best < 3 && titles < maxTitleRows && below.Len() < maxHeaderBytes; line++ {
		raw, err := r.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			problems.Add(line, 0, "the line is too long to be a table's header: the limit is %d KiB", maxHeaderBytes>>10)
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			problems.Add(line, 0, "%v", err)
			return nil
		}
		below.Write(raw)
		if text := strings.TrimSpace(string(raw)); text != "" {
			if titles++; first == "" {
				first = text
			}
			if cells, separator, score := bestSplit(string(raw), known); score > best {
				t.header, t.line, comma, best = cells, line, separator, score
				below.Reset()
			}
		}
		if err != nil {
			break
		}
	}
	switch {
	case first == "":
		problems.Add(0, 0, "the file is empty")
		return nil
	case best == 0:
		problems.Add(0, 0, "the format is not known: it starts with %.60q, and a request table needs a header row with %s", first, strings.Join(known[:3], ","))
		return nil
	}
	t.rowBytes.r = io.MultiReader(strings.NewReader(below.String()), r)
	t.csv = newCSV(t.rowBytes, comma)
	t.decimalComma = comma == ';'
	return t
}

func newCSV(r io.Reader, comma rune) *csv.Reader {
	c := csv.NewReader(r)
	c.Comma, c.FieldsPerRecord, c.ReuseRecord = comma, -1, true
	c.TrimLeadingSpace = comma != '\t' // it would swallow empty cells
	return c
}

func bestSplit(line string, known []string) (cells []string, comma rune, score int) {
	for _, separator := range ",;\t|" {
		split, _ := newCSV(strings.NewReader(line), separator).Read() // a title need not be valid CSV
		n := 0
		for _, name := range known {
			if slices.ContainsFunc(split, func(cell string) bool { return fold(cell) == fold(name) }) {
				n++
			}
		}
		if n > score {
			cells, comma, score = split, separator, n
		}
	}
	return cells, comma, score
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

// Column is a column's place. Every cell of a missing column is blank.
type Column struct {
	index int // from 1
	name  string
	milli bool
}

// Found reports whether the table has the column.
func (c Column) Found() bool { return c.index > 0 }

// Column finds the first of names. One that ends in _s is also found as _ms.
func (t *Table) Column(names ...string) Column {
	for _, name := range names {
		if c := t.find(name); c.Found() {
			return c
		}
		if stem, ok := strings.CutSuffix(name, "_s"); ok {
			if c := t.find(stem + "_ms"); c.Found() {
				c.milli = true
				return c
			}
		}
	}
	return Column{name: names[0]}
}

func (t *Table) find(name string) Column {
	c := Column{name: name}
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
			t.problems.Add(t.line, bare.index, "%s has no unit; name the column %s for seconds or %s_ms for milliseconds", stem, c.name, stem)
		} else {
			t.problems.Add(t.line, 0, "the column %s is missing; the header has %.200q", c.name, strings.Join(t.header, ", "))
		}
	}
	return all
}

// Next moves to the next row that holds anything, and reports whether there is one.
func (t *Table) Next() bool {
	for !t.problems.Full() {
		var err error
		var parse *csv.ParseError
		t.rowBytes.n = 0
		switch t.row, err = t.csv.Read(); {
		case errors.Is(err, io.EOF):
			return false
		case errors.As(err, &parse):
			t.problems.Add(t.line+parse.StartLine, 0, "a quote is out of place or never closed; put the cell in quotes, and double those inside it")
		case err != nil:
			t.problems.Add(0, 0, "after %d rows: %v", t.rows, err)
			return false
		case t.rows >= textfile.MaxRequests:
			t.Problem(Column{}, "there are more rows than the limit of %d", textfile.MaxRequests)
			return false
		case t.usable():
			t.rows++
			return true
		}
	}
	return false
}

func (t *Table) usable() bool {
	filled := len(t.row)
	for filled > 0 && strings.TrimSpace(t.row[filled-1]) == "" {
		filled--
	}
	switch {
	case filled == 0, filled == 1 && strings.IndexAny(t.row[0], "#`") == 0: // a comment, or the end of a Markdown block
	case strings.HasPrefix(t.row[0], "# "): // the space tells it from #DIV/0!
	case filled > len(t.header) && t.csv.Comma == ',':
		t.Problem(Column{}, "the row has %d cells and the header %d; with decimal commas, separate the cells by semicolons", filled, len(t.header))
	case filled > len(t.header):
		t.Problem(Column{}, "the row has %d cells and the header %d", filled, len(t.header))
	case slices.EqualFunc(t.row, t.header, func(a, b string) bool { return strings.TrimPrefix(a, "\uFEFF") == b }):
		t.Problem(Column{}, "the header appears again, so two tables were joined; keep each in its own file, or remove this row if they share one clock")
	default:
		return true
	}
	return false
}

// Problem reports something wrong in the current row. Columns count cells, from 1.
func (t *Table) Problem(c Column, format string, args ...any) {
	line, _ := t.csv.FieldPos(0)
	t.problems.Add(t.line+line, c.index, format, args...)
}

// Text returns a cell of the current row.
func (t *Table) Text(c Column) string {
	if !c.Found() || c.index > len(t.row) {
		return ""
	}
	return strings.TrimSpace(t.row[c.index-1])
}

// Blank reports whether a cell is empty, or holds a word that tools write for that.
func (t *Table) Blank(c Column) bool {
	switch strings.ToLower(t.Text(c)) {
	case "", "-", "na", "n/a", "#n/a", "nan", "null", "none":
		return true
	}
	return false
}

// rowLimit keeps an open quote or a missing line end from filling memory.
type rowLimit struct {
	r io.Reader
	n int
}

func (l *rowLimit) Read(p []byte) (int, error) {
	if l.n > textfile.MaxLineBytes {
		return 0, fmt.Errorf("a row is longer than the limit of %d MiB", textfile.MaxLineBytes>>20)
	}
	n, err := l.r.Read(p)
	l.n += n
	return n, err
}
