package reports

import (
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// lineWidth is where sentences wrap in a terminal.
const lineWidth = 100

// table is rows of text under an optional header. The terminal and the HTML page both show it.
type table struct {
	Header []string
	Rows   [][]string
}

func newTable(header ...string) *table { return &table{Header: header} }

func (t *table) add(cells ...string) { t.Rows = append(t.Rows, cells) }

// Numeric reports whether a column holds only figures, which line up on the right. The first
// column names its row and never does.
func (t *table) Numeric(column int) bool {
	if column == 0 || len(t.Header) == 0 {
		return false
	}
	for _, row := range t.Rows {
		if column >= len(row) || row[column] == "" || row[column] == "none" {
			continue
		}
		if !strings.ContainsRune("0123456789+-<>~", rune(row[column][0])) {
			return false
		}
	}
	return true
}

// text lays the table out in columns, with each line indented by two spaces.
func (t *table) text() string {
	rows := t.Rows
	if len(t.Header) > 0 {
		rows = append([][]string{t.Header}, rows...)
	}
	var widths []int
	var numeric []bool
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths, numeric = append(widths, 0), append(numeric, t.Numeric(i))
			}
			widths[i] = max(widths[i], columns(Plain(cell)))
		}
	}
	var b strings.Builder
	for _, row := range rows {
		line := ""
		for i, cell := range row {
			cell = Plain(cell)
			gap := strings.Repeat(" ", widths[i]-columns(cell))
			if numeric[i] {
				line += "  " + gap + cell
			} else {
				line += "  " + cell + gap
			}
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return b.String()
}

// WriteTable writes rows in aligned columns, under header unless that is nil. Every cell passes
// through [Plain].
func WriteTable(w io.Writer, header []string, rows [][]string) error {
	_, err := io.WriteString(w, (&table{header, rows}).text())
	return err
}

// columns is the width of s in a terminal, where Chinese and Japanese characters take two.
func columns(s string) int {
	n := 0
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

// wrap breaks a paragraph into lines. The first starts with lead, and the rest are indented as far.
func wrap(lead, paragraph string) string {
	var b strings.Builder
	b.WriteString(lead)
	indent := columns(lead)
	at := indent
	for i, word := range strings.Fields(Plain(paragraph)) {
		switch {
		case i == 0:
		case at+1+columns(word) > lineWidth:
			b.WriteString("\n" + strings.Repeat(" ", indent))
			at = indent
		default:
			b.WriteByte(' ')
			at++
		}
		b.WriteString(word)
		at += columns(word)
	}
	return b.String() + "\n"
}
