package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
)

// MaxLineBytes bounds one line of a table or of a JSON Lines file.
const MaxLineBytes = 64 << 20

// Lines reads the lines of a text that are not blank.
type Lines struct {
	// Number is that of the current line, from 1.
	Number int
	// Unended says that no line end follows the current line, as when its writer was killed.
	Unended bool

	scanner *bufio.Scanner
}

// NewLines returns the lines of r, which Open has decoded.
func NewLines(r io.Reader) *Lines {
	l := &Lines{scanner: bufio.NewScanner(r)}
	l.scanner.Buffer(make([]byte, 64<<10), MaxLineBytes)
	searched := 0 // without it, a long line that arrives in small reads costs quadratic time
	l.scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexByte(data[searched:], '\n'); i >= 0 {
			end := searched + i
			searched = 0
			return end + 1, data[:end], nil
		}
		if atEOF && len(data) > 0 {
			l.Unended, searched = true, 0
			return len(data), data, nil
		}
		searched = len(data)
		return 0, nil, nil
	})
	return l
}

// Next moves to the next line, and reports whether there is one.
func (l *Lines) Next() bool {
	for l.scanner.Scan() {
		if l.Unended && l.scanner.Err() != nil {
			break // the part of a line that was read before the error
		}
		l.Number++
		if len(bytes.TrimSpace(l.Bytes())) > 0 {
			return true
		}
	}
	return false
}

// Bytes returns the current line, valid until Next. Files that were joined
// with cat carry byte-order marks inside, which it drops.
func (l *Lines) Bytes() []byte {
	return bytes.TrimPrefix(l.scanner.Bytes(), []byte("\uFEFF"))
}

// Err returns what stopped Next, if not the end of the text.
func (l *Lines) Err() error {
	if errors.Is(l.scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("the line is longer than the limit of %d MiB", MaxLineBytes>>20)
	}
	return l.scanner.Err()
}

const maxProblems = 20

// Problems gathers a file's errors, so that they can be mended in one go.
type Problems struct {
	Path string
	list []string
}

// Add notes a problem. A line or column of 0 is left out of the message.
func (p *Problems) Add(line, column int, format string, args ...any) {
	if p.Full() {
		return
	}
	place := p.Path
	if line > 0 {
		place += fmt.Sprintf(":%d", line)
		if column > 0 {
			place += fmt.Sprintf(":%d", column)
		}
	}
	p.list = append(p.list, place+": "+fmt.Sprintf(format, args...))
}

// Full reports that reading on would only repeat the point.
func (p *Problems) Full() bool { return len(p.list) >= maxProblems }

// Err returns the problems, one a line, or nil.
func (p *Problems) Err() error {
	if len(p.list) == 0 {
		return nil
	}
	text := strings.Join(p.list, "\n")
	if p.Full() {
		text += fmt.Sprintf("\n%s: stopped after %d problems", p.Path, maxProblems)
	}
	return errors.New(text)
}
