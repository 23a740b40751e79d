// Package textfile reads text as editors, shells and spreadsheets save it, and
// hands parsers one form: UTF-8 with no byte-order mark and LF line ends.
//
// Nothing is guessed. A file is gzipped if it starts with gzip's magic number,
// and is UTF-8 unless a byte-order mark says otherwise.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

const (
	gzipMagic = "\x1f\x8b"
	// ByteOrderMark is dropped from the start of a text. Files that were joined
	// with cat carry more of them inside, which are left to the parser.
	ByteOrderMark = "\uFEFF"

	bufferBytes = 64 << 10
	// textProofBytes is how much of a file's start must be free of zero bytes.
	// Later ones are let through, since a crash leaves them in a good log.
	textProofBytes = 512
)

// Open returns the text of the file at path. Its own errors name the path;
// those from reading do not, since the caller knows the line as well.
func Open(path string) (io.ReadCloser, error) { return OpenContext(context.Background(), path) }

// OpenContext is Open, but reading fails with the error of ctx once that has ended.
func OpenContext(ctx context.Context, path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s: %w", path, pathErr.Err)
	} else if err != nil {
		return nil, err
	}
	// Closing wakes a read that waits on a pipe.
	opened := &file{ctx: ctx, raw: f, stop: context.AfterFunc(ctx, func() { _ = f.Close() })}
	if opened.text, err = fileText(f); err != nil {
		_ = opened.Close()
		return nil, fmt.Errorf("%s: %w", path, opened.cause(err))
	}
	return opened, nil
}

func fileText(f *os.File) (io.Reader, error) {
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("this is a folder; name a file in it")
	case info.Size() > MaxBytes:
		return nil, tooLarge(MaxBytes)
	}
	return newReader(f, MaxBytes)
}

// file is an open text.
type file struct {
	ctx  context.Context
	text io.Reader
	raw  *os.File
	stop func() bool // ends the watch on ctx
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.text.Read(p)
	return n, f.cause(err)
}

// cause prefers the context's error, which explains any other.
func (f *file) cause(err error) error {
	if ended := f.ctx.Err(); ended != nil {
		return ended
	}
	return err
}

func (f *file) Close() error {
	f.stop()
	return f.raw.Close()
}

// Decode returns the text in data, which may hold up to MaxWholeBytes.
func Decode(data []byte) ([]byte, error) {
	r, err := newReader(bytes.NewReader(data), MaxWholeBytes)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// ReadFile returns the text of a file of up to MaxWholeBytes. Errors name the path.
func ReadFile(path string) ([]byte, error) {
	r, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	data, err := io.ReadAll(&bounded{r: r, limit: MaxWholeBytes})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// newReader unpacks and decodes src, which may come to limit bytes. Once it has
// returned an error, it returns the same again.
func newReader(src io.Reader, limit int64) (io.Reader, error) {
	raw := &bounded{r: src, limit: limit}
	data := bufio.NewReaderSize(raw, bufferBytes)
	if startsWith(data, gzipMagic) {
		z, err := gzip.NewReader(data)
		if err != nil {
			return nil, badGzip(err)
		}
		data = bufio.NewReaderSize(&bounded{r: z, limit: limit, packed: raw}, bufferBytes)
	}

	decoder := unicode.BOMOverride(transform.Nop)
	if startsWith(data, "\xff\xfe\x00\x00") || startsWith(data, "\x00\x00\xfe\xff") { // marks that BOMOverride lacks
		decoder = utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM).NewDecoder()
	}
	text := bufio.NewReader(&lineEnds{r: transform.NewReader(data, decoder)})
	skipHole(text)
	return text, refuseBinary(text)
}

// skipHole drops the zero bytes that open a log which was emptied under its writer, as by
// logrotate's copytruncate. If no text follows, it leaves the last for refuseBinary.
func skipHole(text *bufio.Reader) {
	for {
		head, err := text.Peek(text.Size())
		rest := bytes.TrimLeft(head, "\x00")
		if len(rest) > 0 {
			_, _ = text.Discard(len(head) - len(rest))
		}
		if len(rest) > 0 || err != nil {
			return
		}
		_, _ = text.Discard(len(head) - 1)
	}
}

// startsWith leaves any error for the next read.
func startsWith(r *bufio.Reader, mark string) bool {
	head, _ := r.Peek(len(mark))
	return string(head) == mark
}

func refuseBinary(text *bufio.Reader) error {
	head, err := text.Peek(textProofBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	before, _, hasZero := bytes.Cut(head, []byte{0})
	if !hasZero {
		return nil
	}
	return fmt.Errorf("line %d has a zero byte, so this is not a text file: unpack an archive, export a workbook "+
		"or a Parquet file as CSV, and save any other as UTF-8", 1+bytes.Count(before, []byte("\n")))
}

// lineEnds turns CRLF and a lone CR into LF.
type lineEnds struct {
	r       io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	for {
		n, err := l.r.Read(p)
		kept := l.rewrite(p[:n])
		if kept > 0 || n == 0 || err != nil {
			return kept, err
		}
	}
}

// rewrite changes text in place, and returns its new length.
func (l *lineEnds) rewrite(text []byte) (kept int) {
	if !l.afterCR && bytes.IndexByte(text, '\r') < 0 {
		return len(text)
	}
	for _, c := range text {
		endsCRLF := l.afterCR && c == '\n'
		l.afterCR = c == '\r'
		if endsCRLF {
			continue
		}
		if c == '\r' {
			c = '\n'
		}
		text[kept] = c
		kept++
	}
	return kept
}
