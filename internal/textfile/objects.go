package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
)

const (
	// MaxObjectBytes bounds one top-level JSON object. A benchmark's result is
	// a single one, which may hold every prompt and reply.
	MaxObjectBytes = 1 << 30
	// MaxDepth bounds the nesting of JSON.
	MaxDepth = 64
)

// jsonStart allows a few title lines before the data.
var jsonStart = regexp.MustCompile(`^(?:[^\n]*\n){0,20}?\s*(?:\[\s*)?(?:\{\s*["}]|\{\s*'|\[\s*\]\s*$)`)

// SniffJSON reports whether r holds JSON objects, and returns the text whole.
func SniffJSON(r io.Reader) (*bufio.Reader, bool) {
	buffered := bufio.NewReaderSize(&stickyError{r: r}, 64<<10)
	head, _ := buffered.Peek(4096) // an error comes back on the next read
	return buffered, jsonStart.Match(head)
}

type stickyError struct {
	r   io.Reader
	err error
}

func (s *stickyError) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}

// Objects streams the JSON objects of a text, be they one a line, indented,
// or the elements of an array. It finds their bounds and leaves parsing to the
// caller. Python's NaN and Infinity become null.
type Objects struct {
	// Line is where the current object starts, from 1.
	Line int

	r        *bufio.Reader
	problems *Problems
	object   []byte
	line     int
	inArray  bool
	stopped  bool
}

// NewObjects returns the objects in r. It reports what it cannot read to problems.
func NewObjects(r *bufio.Reader, problems *Problems) *Objects {
	return &Objects{r: r, problems: problems, line: 1}
}

// Bytes returns the current object, valid until Next.
func (o *Objects) Bytes() []byte { return o.object }

// Place returns the line and column of a byte of the current object.
func (o *Objects) Place(offset int) (line, column int) {
	before := o.object[:min(max(offset, 0), len(o.object))]
	return o.Line + bytes.Count(before, []byte("\n")), len(before) - bytes.LastIndexByte(before, '\n')
}

// Next moves to the next object, and reports whether there is one.
func (o *Objects) Next() bool {
	for !o.stopped && !o.problems.Full() && o.seek() {
		if o.scan() {
			return true
		}
	}
	return false
}

func (o *Objects) stop(line int, format string, args ...any) {
	o.problems.Add(line, 0, format, args...)
	o.stopped = true
}

// seek stops before the next opening brace.
func (o *Objects) seek() bool {
	skipped := 0
	for junk := false; !o.problems.Full(); skipped++ {
		c, err := o.r.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			if o.inArray {
				o.stop(o.line, "the file ends inside its array, so it was cut short; copy it again")
			}
			return false
		case err != nil:
			o.stop(o.line, "%v", err)
			return false
		case skipped > MaxLineBytes:
			o.stop(o.line, "no JSON object within the limit of %d MiB", MaxLineBytes>>20)
			return false
		case c == '\n':
			o.line++
			junk = false
		case junk, c == ' ', c == '\t', c == ',', c == 0xEF, c == 0xBB, c == 0xBF: // the last three are a byte-order mark
		case c == '{':
			return o.r.UnreadByte() == nil
		case c == '[' || c == ']':
			o.inArray = c == '['
		default:
			junk = true
			if o.Line == 0 {
				o.inArray = false // a title, perhaps with a bracket
			} else if c != '#' && c != '`' { // a comment, or the end of a Markdown block
				o.problems.Add(o.line, 0, "this is not a JSON object; remove the line")
			}
		}
	}
	return false
}

// scanState is where scan stands inside an object.
type scanState struct {
	depth             int
	inString, escaped bool
	last              byte // the latest byte outside strings that was not white space
	constants         []int
}

// scan reads one object. A cut one is reported, and reading goes on at the next line.
func (o *Objects) scan() bool {
	o.Line, o.object = o.line, o.object[:0]
	var s scanState
	for {
		if _, err := o.r.Peek(1); errors.Is(err, io.EOF) {
			o.stop(o.Line, "the file ends inside this JSON object, so it was cut short; copy it again, or remove the last object")
			return false
		} else if err != nil {
			o.stop(o.line, "%v", err)
			return false
		}
		chunk, _ := o.r.Peek(o.r.Buffered())
		n, done, err := o.advance(&s, chunk)
		o.object = append(o.object, chunk[:n]...)
		_, _ = o.r.Discard(n)
		switch {
		case s.depth > MaxDepth:
			o.stop(o.line, "the JSON is nested deeper than the limit of %d", MaxDepth)
			return false
		case len(o.object) > MaxObjectBytes:
			o.stop(o.Line, "this JSON object is larger than the limit of %d MiB; save it without prompts and replies", MaxObjectBytes>>20)
			return false
		case err != nil:
			o.problems.Add(o.Line, 0, "%v", err)
			return false
		case done:
			o.object = withoutConstants(o.object, s.constants)
			return true
		}
	}
}

// advance returns how much of chunk belongs to the object, and whether that ends it.
func (o *Objects) advance(s *scanState, chunk []byte) (n int, done bool, err error) {
	for i, c := range chunk {
		if s.inString {
			switch {
			case c == '\n':
				return i, false, fmt.Errorf("a string on line %d is never closed; the line may have been cut short", o.line)
			case s.escaped:
				s.escaped = false
			case c == '\\':
				s.escaped = true
			case c == '"':
				s.inString = false
			}
			continue
		}
		switch c {
		case ' ', '\t':
			continue
		case '\n':
			o.line++
			continue
		case '"':
			s.inString = true
		case '{', '[':
			if c == '{' && s.depth > 0 && s.last != ',' && s.last != ':' && s.last != '[' {
				return i, false, errors.New("this JSON object is never closed; the line may have been cut short")
			}
			if s.depth++; s.depth > MaxDepth {
				return i, false, nil
			}
		case '}', ']':
			if s.depth--; s.depth == 0 {
				return i + 1, true, nil
			}
		case 'N', 'I':
			s.constants = append(s.constants, len(o.object)+i)
		}
		s.last = c
	}
	return len(chunk), false, nil
}

// withoutConstants rewrites NaN and Infinity, which may start at the given offsets.
func withoutConstants(object []byte, offsets []int) []byte {
	if len(offsets) == 0 {
		return object
	}
	out, from := make([]byte, 0, len(object)+len(offsets)), 0
	for _, at := range offsets {
		for _, word := range []string{"NaN", "Infinity"} {
			if at >= from && bytes.HasPrefix(object[at:], []byte(word)) {
				out = append(append(out, bytes.TrimSuffix(object[from:at], []byte("-"))...), "null"...)
				from = at + len(word)
			}
		}
	}
	return append(out, object[from:]...)
}
