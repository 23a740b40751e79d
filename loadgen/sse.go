package loadgen

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
)

const (
	// maxEventBytes leaves room for /generate, which repeats all output so far in every event.
	maxEventBytes = 32 << 20
	maxStrayBytes = 4 << 10
	readBytes     = 2 << 10
)

var errEventTooLarge = fmt.Errorf("an event is larger than %d MiB", maxEventBytes>>20)

// event is one server-sent event. Its data is valid until the next is read.
type event struct {
	data    []byte
	isError bool // named "error", or sent in a field of that name, as llama.cpp once did
}

// eventReader frames a text/event-stream. It works on bytes, so a character
// split between two reads is harmless.
type eventReader struct {
	src        io.Reader
	buf        []byte
	start, end int  // the unread part of buf
	searched   int  // how much of that part is known to hold no line end
	afterCR    bool // an LF that comes next belongs to the previous line end
	started    bool
	err        error
	data       []byte

	reads int    // counts reads of src: events with one count arrived together
	stray []byte // the first lines that were no fields, such as a plain JSON body
}

var eventReaders = sync.Pool{New: func() any { return &eventReader{buf: make([]byte, readBytes)} }}

func newEventReader(src io.Reader) *eventReader {
	r, _ := eventReaders.Get().(*eventReader)
	*r = eventReader{src: src, buf: r.buf, data: r.data[:0]}
	return r
}

// release gives up the reader and the events it returned.
func (r *eventReader) release() {
	r.src = nil
	if len(r.buf) <= 8*readBytes && cap(r.data) <= 8*readBytes {
		eventReaders.Put(r)
	}
}

// next returns the next event that has data, or io.EOF after a clean end.
// Unlike a browser it delivers a last event that lacks its blank line, because
// SGLang's router sends errors that way.
func (r *eventReader) next() (event, error) {
	r.data = r.data[:0]
	var hasData, isError bool
	for {
		line, err := r.line()
		if err != nil || len(line) == 0 {
			if hasData && (err == nil || errors.Is(err, io.EOF)) {
				return event{r.data, isError}, nil
			}
			if err != nil {
				return event{}, err
			}
			isError = false
			continue
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(name) {
		case "data", "error":
			if len(r.data)+len(value) > maxEventBytes {
				return event{}, errEventTooLarge
			}
			if hasData {
				r.data = append(r.data, '\n')
			}
			r.data = append(r.data, value...)
			hasData, isError = true, isError || name[0] == 'e'
		case "event":
			isError = string(value) == "error"
		case "", "id", "retry":
		default:
			r.stray = append(r.stray, line[:min(len(line), maxStrayBytes-len(r.stray))]...)
		}
	}
}

// line returns the next line, ended by LF, CRLF, CR or a clean end of input.
func (r *eventReader) line() ([]byte, error) {
	for {
		if r.afterCR && r.start < r.end {
			if r.afterCR = false; r.buf[r.start] == '\n' {
				r.start++
			}
		}
		unread := r.buf[r.start:r.end]
		n := lineEnd(unread[r.searched:])
		switch {
		case n >= 0:
			n += r.searched
			r.afterCR = unread[n] == '\r'
			r.start += n + 1
		case errors.Is(r.err, io.EOF) && len(unread) > 0:
			n, r.start = len(unread), r.end
		case r.err != nil:
			return nil, r.err
		default:
			r.searched = len(unread)
			r.fill()
			continue
		}
		r.searched = 0
		if !r.started {
			r.started = true
			return bytes.TrimPrefix(unread[:n], []byte("\xef\xbb\xbf")), nil
		}
		return unread[:n], nil
	}
}

// lineEnd is bytes.IndexAny for CR and LF, several times faster.
func lineEnd(b []byte) int {
	lf := bytes.IndexByte(b, '\n')
	if lf >= 0 {
		b = b[:lf]
	}
	if cr := bytes.IndexByte(b, '\r'); cr >= 0 {
		return cr
	}
	return lf
}

func (r *eventReader) fill() {
	if r.start > 0 {
		r.end = copy(r.buf, r.buf[r.start:r.end])
		r.start = 0
	}
	if r.end == len(r.buf) {
		if r.end >= maxEventBytes {
			r.err = errEventTooLarge
			return
		}
		r.buf = append(r.buf, make([]byte, len(r.buf))...)
	}
	var n int
	n, r.err = r.src.Read(r.buf[r.end:])
	r.end += n
	r.reads++
}
