package sse

import (
	"bytes"
	"errors"
	"io"
)

// lineReader splits a stream at LF, CRLF or CR. Unlike bufio.Scanner it does
// not pass off the rest of a broken stream as a last line, and can be pooled.
type lineReader struct {
	account
	src   io.Reader
	reads int
	err   error // of the last read, which is reported once buf is used up

	buf        []byte
	start, end int  // the unread part of buf
	searched   int  // how much of that part is known to hold no line end
	afterCR    bool // an LF that comes next belongs to the previous line end
	begun      bool // the first line has been returned
}

// next returns a line, which is valid until the next call. A clean end of input also ends one.
func (r *lineReader) next() ([]byte, error) {
	for {
		r.skipLFAfterCR()
		unread := r.buf[r.start:r.end]
		if n := lineEnd(unread[r.searched:]); n >= 0 {
			n += r.searched
			r.afterCR = unread[n] == '\r'
			return r.take(n, 1), nil
		}
		if errors.Is(r.err, io.EOF) && len(unread) > 0 {
			return r.take(len(unread), 0), nil
		}
		if r.err != nil {
			return nil, r.err
		}
		r.searched = len(unread)
		r.fill()
	}
}

func (r *lineReader) skipLFAfterCR() {
	if r.afterCR && r.start < r.end {
		r.afterCR = false
		if r.buf[r.start] == '\n' {
			r.start++
		}
	}
}

// take consumes a line and the bytes that end it.
func (r *lineReader) take(length, ending int) []byte {
	line := r.buf[r.start : r.start+length]
	r.start += length + ending
	r.searched = 0
	if !r.begun {
		r.begun = true
		line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	}
	return line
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

// fill reads once, after making room by moving the unread bytes or doubling the buffer.
func (r *lineReader) fill() {
	if r.start > 0 {
		r.end = copy(r.buf, r.buf[r.start:r.end])
		r.start = 0
	}
	if r.end == len(r.buf) {
		if r.buf, r.err = r.grow(r.buf, 1); r.err != nil {
			return
		}
		r.buf = r.buf[:cap(r.buf)]
	}
	var n int
	n, r.err = r.src.Read(r.buf[r.end:])
	r.end += n
	r.reads++
}
