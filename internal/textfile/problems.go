package textfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxProblems keeps the wrong kind of file from filling the terminal.
const maxProblems = 20

// Problems gathers a file's errors, so that they can be mended in one go.
type Problems struct {
	Path string
	// Endless says that the reader goes on past any number, as in a log. Only the first few and the last are kept.
	Endless bool

	list  []string
	count int
}

// Add notes a problem. A line or column of 0 is left out of the message.
func (p *Problems) Add(line, column int, format string, args ...any) {
	if p.Full() {
		return
	}
	p.count++
	p.list = p.list[:min(len(p.list), maxProblems-1)]
	place := p.Path
	if line > 0 {
		place += fmt.Sprintf(":%d", line)
		if column > 0 {
			place += fmt.Sprintf(":%d", column)
		}
	}
	p.list = append(p.list, place+": "+fmt.Sprintf(format, args...))
}

// Count returns how many problems there are so far.
func (p *Problems) Count() int { return p.count }

// Full reports that reading on would only repeat the point.
func (p *Problems) Full() bool { return !p.Endless && p.count >= maxProblems }

// quoted matches where a problem quotes its file.
var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// Brief gives the first problem and the last, without the file's own text, so that it may be stored.
func (p *Problems) Brief() string {
	ends := slices.Compact([]string{p.list[0], p.list[len(p.list)-1]})
	return quoted.ReplaceAllString(strings.Join(ends, ". The last is "), "its value")
}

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
