package table

import (
	"bufio"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/textfile"
)

const (
	maxTitleRows   = 50
	maxHeaderBytes = 64 << 10
	// certainNames is how many known names make a row the header beyond doubt.
	// A request table needs that many, and they come first among the known.
	certainNames = 3
	separators   = ",;\t|"
)

// candidate is a row that may be the table's header.
type candidate struct {
	cells     []string
	line      int
	separator rune
	known     int // how many of the known names it has
}

// headerSearch looks for the header among a file's first rows.
type headerSearch struct {
	known []string
	best  candidate
	below strings.Builder // what was read past the best row
	rows  int             // that were not blank
	first string          // of those
}

// Open finds the header: the first row that has the most of the known names.
// It returns nil, having reported why, if there is none.
func Open(r *bufio.Reader, problems *textfile.Problems, known ...string) *Table {
	if tooLong(problems) {
		return nil
	}
	search := headerSearch{known: known}
	switch line, err := search.read(r); {
	case errors.Is(err, bufio.ErrBufferFull):
		problems.Add(line, 0, "the line is too long to be a table's header: the limit is %d KiB", maxHeaderBytes>>10)
	case err != nil:
		problems.Add(line, 0, "%v", err)
	case search.rows == 0:
		problems.Add(0, 0, "the file is empty")
	case search.best.known == 0:
		problems.Add(0, 0, "the format is not known: it starts with %.60q, and a request table needs a header row "+
			"with %s", search.first, strings.Join(known[:certainNames], ","))
	default:
		rows := io.MultiReader(strings.NewReader(search.below.String()), r)
		return newTable(search.best, rows, problems)
	}
	return nil
}

// read considers rows until the header is certain, or no more are worth it. An error comes with its line.
func (s *headerSearch) read(r *bufio.Reader) (line int, _ error) {
	for s.best.known < certainNames && s.rows < maxTitleRows && s.below.Len() < maxHeaderBytes {
		line++
		text, err := r.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return line, err
		}
		s.consider(string(text), line)
		if err != nil {
			break
		}
	}
	return line, nil
}

func (s *headerSearch) consider(text string, line int) {
	s.below.WriteString(text)
	if strings.TrimSpace(text) == "" {
		return
	}
	if s.rows == 0 {
		s.first = strings.TrimSpace(text)
	}
	s.rows++
	for _, separator := range separators {
		cells, _ := newCSV(strings.NewReader(text), separator).Read() // a title need not be valid CSV
		if known := s.namesIn(cells); known > s.best.known {
			s.best = candidate{cells: cells, line: line, separator: separator, known: known}
			s.below.Reset()
		}
	}
}

func (s *headerSearch) namesIn(cells []string) (count int) {
	for _, name := range s.known {
		if slices.ContainsFunc(cells, func(cell string) bool { return fold(cell) == fold(name) }) {
			count++
		}
	}
	return count
}

func newCSV(r io.Reader, separator rune) *csv.Reader {
	c := csv.NewReader(r)
	c.Comma = separator
	c.FieldsPerRecord = -1 // any number
	c.ReuseRecord = true
	c.TrimLeadingSpace = separator != '\t' // it would swallow empty cells
	return c
}
