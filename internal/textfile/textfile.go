// Package textfile reads text as editors, shells and spreadsheets save it, and
// hands parsers one form: UTF-8 with no byte-order mark and LF line ends.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	// MaxBytes bounds a file that is read as a stream, after decompression.
	MaxBytes = 16 << 30
	// MaxWholeBytes bounds a file that is held in memory whole.
	MaxWholeBytes = 64 << 20
	// MaxRequests bounds the requests in a trace, a result file or a RUN.
	MaxRequests = 50_000_000
	// MaxTokens bounds the length of one prompt or reply.
	MaxTokens = 100_000_000

	// Real logs shrink 5 to 50 times, and gzip cannot pass about 1,000.
	maxExpansion = 500
	sniffBytes   = 512
)

// Open returns the text of the file at path. Its own errors name the path;
// those from reading do not, since the caller knows the line as well.
func Open(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		var pathErr *fs.PathError
		if errors.As(err, &pathErr) {
			err = pathErr.Err
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	r, err := fileReader(f)
	if err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return struct {
		io.Reader
		io.Closer
	}{r, f}, nil
}

func fileReader(f *os.File) (io.Reader, error) {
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

func newReader(src io.Reader, limit int64) (io.Reader, error) {
	raw := &bounded{r: src, limit: limit}
	r := bufio.NewReader(raw)
	head, err := peek(r)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		z, err := gzip.NewReader(r)
		if err != nil {
			return nil, badGzip(err)
		}
		r = bufio.NewReader(&bounded{r: z, limit: limit, packed: raw})
		if head, err = peek(r); err != nil {
			return nil, err
		}
	}
	if what := foreignFormat(head); what != "" {
		return nil, errors.New("this is " + what)
	}
	if enc := wideEncoding(head); enc != nil {
		r = bufio.NewReader(enc.NewDecoder().Reader(r))
		if head, err = peek(r); err != nil {
			return nil, err
		}
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return nil, errors.New("this is not a text file; save it as UTF-8 text")
	}
	if bom := "\uFEFF"; bytes.HasPrefix(head, []byte(bom)) {
		_, _ = r.Discard(len(bom)) // already buffered
	}
	return &lineEnds{r: r}, nil
}

func peek(r *bufio.Reader) ([]byte, error) {
	head, err := r.Peek(sniffBytes)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, err
}

// foreignFormat names the binary formats that data tends to arrive in.
func foreignFormat(head []byte) string {
	for _, f := range []struct{ magic, what string }{
		{"PK\x03\x04", "a zip archive or an Excel workbook; unpack it, or save the sheet as CSV"},
		{"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"},
		{"PAR1\x15", "a Parquet file; export it as CSV"},
		{"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"},
		{"\xfd7zXZ", "compressed with xz; unpack it, or use gzip"},
		{"BZh91AY", "compressed with bzip2; unpack it, or use gzip"},
		{"version https://git-lfs", "a Git LFS pointer; fetch the file itself with git lfs pull"},
	} {
		if bytes.HasPrefix(head, []byte(f.magic)) {
			return f.what
		}
	}
	if len(head) > 262 && string(head[257:263]) == "ustar\x00" || len(head) > 264 && string(head[257:265]) == "ustar  \x00" {
		return "a tar archive; unpack it"
	}
	return ""
}

// wideEncoding knows UTF-16 without a mark by the zero halves of its first
// two characters, which are ASCII in every format that we read.
func wideEncoding(h []byte) encoding.Encoding {
	has := func(mark string) bool { return bytes.HasPrefix(h, []byte(mark)) }
	switch {
	case has("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case has("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case has("\xff\xfe"), len(h) >= 4 && h[0] != 0 && h[1] == 0 && h[2] != 0 && h[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case has("\xfe\xff"), len(h) >= 4 && h[0] == 0 && h[1] != 0 && h[2] == 0 && h[3] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// bounded fails once more than limit bytes have passed. With packed set it is
// reading gzip, and also fails when the data grows as no real file does.
type bounded struct {
	r        io.Reader
	n, limit int64
	packed   *bounded
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.r.Read(p)
	b.n += int64(n)
	switch {
	case b.n > b.limit:
		return 0, tooLarge(b.limit)
	case b.packed == nil:
	case b.n > MaxWholeBytes && b.n > b.packed.n*maxExpansion:
		return 0, fmt.Errorf("the gzip data expands more than %d times; if the file is genuine, unpack it first", maxExpansion)
	case err != nil && !errors.Is(err, io.EOF):
		err = badGzip(err)
	}
	return n, err
}

func tooLarge(limit int64) error {
	return fmt.Errorf("the file is larger than the limit of %d MiB; split it", limit>>20)
}

func badGzip(err error) error {
	return fmt.Errorf("the gzip data is damaged or cut short (%s); copy the file again", err.Error())
}

// lineEnds turns CRLF and a lone CR into LF.
type lineEnds struct {
	r       io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	for {
		n, err := l.r.Read(p)
		if !l.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
			return n, err
		}
		kept := 0
		for _, c := range p[:n] {
			skip := c == '\n' && l.afterCR
			if l.afterCR = c == '\r'; l.afterCR {
				c = '\n'
			}
			if !skip {
				p[kept] = c
				kept++
			}
		}
		if kept > 0 || n == 0 || err != nil {
			return kept, err
		}
	}
}
