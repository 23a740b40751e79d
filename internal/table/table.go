// Package table reads CSV as spreadsheets and scripts write it: with any of
// four separators, title and blank rows, and columns in any order and case.
//
// header.go finds the header, columns.go a column in it, and table.go the rows.
// numbers.go and dates.go read cells. What could mean two things is refused.
package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/textfile"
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
	points       pointReader
	dates        dateReader
}

func newTable(h candidate, rows io.Reader, problems *textfile.Problems) *Table {
	limited := &rowLimit{r: rows, separator: []byte{byte(h.separator)}}
	return &Table{
		problems: problems,
		csv:      newCSV(limited, h.separator),
		rowBytes: limited,
		header:   h.cells,
		line:     h.line,
		// Spreadsheets separate by semicolons where the comma is the decimal mark.
		decimalComma: h.separator == ';',
	}
}

// Next moves to the next row that holds anything, and reports whether there is one.
func (t *Table) Next() bool {
	for !t.problems.Full() {
		var err error
		t.rowBytes.n, t.rowBytes.cells = 0, 0
		t.row, err = t.csv.Read()
		parse, badQuote := errors.AsType[*csv.ParseError](err)
		switch {
		case errors.Is(err, io.EOF):
			t.settlePoints()
			return false
		case badQuote:
			t.problems.Add(t.line+parse.StartLine, 0,
				"a quote is out of place or never closed; put the cell in quotes, and double those inside it")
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

// usable reports whether the current row is one of data, and a problem if it should have been.
func (t *Table) usable() bool {
	filled := len(t.row)
	for filled > 0 && strings.TrimSpace(t.row[filled-1]) == "" {
		filled--
	}
	switch {
	case filled == 0 || isRemark(t.row[:filled]):
	case filled > len(t.header) && t.csv.Comma == ',':
		t.Problem(Column{}, "the row has %d cells and the header %d; "+
			"with decimal commas, separate the cells by semicolons", filled, len(t.header))
	case filled > len(t.header):
		t.Problem(Column{}, "the row has %d cells and the header %d", filled, len(t.header))
	case slices.EqualFunc(t.row, t.header, sameName):
		t.Problem(Column{}, "the header appears again, so two tables were joined; "+
			"keep each in its own file, or remove this row if they share one clock")
	default:
		return true
	}
	return false
}

// isRemark reports whether the cells are a comment, or the end of a Markdown block.
func isRemark(cells []string) bool {
	if len(cells) == 1 {
		return strings.IndexAny(cells[0], "#`") == 0
	}
	return strings.HasPrefix(cells[0], "# ") // the space tells it from #DIV/0!
}

func sameName(cell, name string) bool {
	return strings.TrimPrefix(cell, textfile.ByteOrderMark) == name
}

// Problem reports something wrong in the current row. Columns count cells, from 1.
func (t *Table) Problem(c Column, format string, args ...any) {
	t.problems.Add(t.Line(), c.index, format, args...)
}

// Line returns the line on which the current row starts, from 1.
func (t *Table) Line() int {
	line, _ := t.csv.FieldPos(0)
	return t.line + line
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

// IsFooter reports whether the current row is one that a spreadsheet adds to sum up the others.
func (t *Table) IsFooter() bool {
	return slices.Contains([]string{"total", "totals", "grandtotal", "sum", "average"}, fold(t.row[0]))
}

// rowLimit keeps an open quote or a missing line end from filling memory.
type rowLimit struct {
	r         io.Reader
	separator []byte
	n, cells  int
}

// maxCells bounds the separators in a row, quoted or not. Each cell takes some eighty bytes.
const maxCells = 1 << 20

func (l *rowLimit) Read(p []byte) (int, error) {
	if l.n > textfile.MaxLineBytes {
		return 0, fmt.Errorf("a row is longer than the limit of %d MiB", textfile.MaxLineBytes>>20)
	}
	if l.cells > maxCells {
		return 0, fmt.Errorf("a row has more separators than the limit of %d", maxCells)
	}
	n, err := l.r.Read(p)
	l.n += n
	l.cells += bytes.Count(p[:n], l.separator)
	return n, err
}
