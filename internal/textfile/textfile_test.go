package textfile

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func gzipped(data string) string {
	var b bytes.Buffer
	z, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	_, _ = io.WriteString(z, data)
	_ = z.Close()
	return b.String()
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestEveryEncodingGivesTheSameText(t *testing.T) {
	const want = "a,b\n\nGröße,😀\n"
	for name, enc := range map[string]encoding.Encoding{
		"plain": encoding.Nop, "BOM": unicode.UTF8BOM,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-32LE": utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
		"UTF-32BE": utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	} {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			saved, _ := enc.NewEncoder().String(strings.ReplaceAll(want, "\n", end))
			for _, data := range []string{saved, gzipped(saved)} {
				if got, err := Decode([]byte(data)); string(got) != want || err != nil {
					t.Errorf("%s with %q: got %q, %v", name, end, got, err)
				}
			}
		}
	}
}

func TestCRLFAcrossReads(t *testing.T) {
	got, _ := io.ReadAll(&lineEnds{r: iotest.OneByteReader(strings.NewReader("a\r\nb\r\r\n\nc"))})
	if string(got) != "a\nb\n\n\nc" {
		t.Errorf("got %q", got)
	}
}

func TestWhatIsNotTextIsNamed(t *testing.T) {
	for data, want := range map[string]string{
		"PK\x03\x04\x14\x00":                         "export a workbook or a Parquet file as CSV",
		"a\x00,\x00b\x00":                            "save any other as UTF-8", // UTF-16 without its mark
		"\x7fELF\n\x01\x00":                          "line 2 has a zero byte, so this is not a text file",
		gzipped(strings.Repeat("1,2,3\n", 999))[:40]: "cut short",
	} {
		_, err := Decode([]byte(data))
		wantError(t, err, want)
	}
	_, err := Open(t.TempDir())
	wantError(t, err, "folder")
	if _, err = ReadFile(filepath.Join(t.TempDir(), "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestLimits(t *testing.T) {
	r, _ := newReader(endless('a'), 1<<20)
	_, err := io.Copy(io.Discard, r)
	wantError(t, err, "limit of 1 MiB")

	r, _ = newReader(strings.NewReader(strings.Repeat(gzipped(strings.Repeat("a", 1<<20)), 100)), MaxBytes)
	_, err = io.Copy(io.Discard, r)
	wantError(t, err, "expands more than")

	lines := NewLines(endless('a'))
	if lines.Next() {
		t.Error("an endless line was returned")
	}
	wantError(t, lines.Err(), "limit of 64 MiB")
}

func TestZerosBeforeATextAreDropped(t *testing.T) {
	for _, n := range []int{1, 4095, 4096, 3 * bufferBytes} {
		zeros := strings.Repeat("\x00", n)
		if got, err := Decode([]byte(zeros + "a\n")); string(got) != "a\n" || err != nil {
			t.Errorf("after %d zeros: %q, %v", n, got, err)
		}
		for _, binary := range []string{zeros, zeros + "ftyp\x00"} {
			_, err := Decode([]byte(binary))
			wantError(t, err, "zero byte")
		}
	}
}

func TestOtherBytesAreLeftToTheParser(t *testing.T) {
	want := "caf\xe9\n" + strings.Repeat("a\n", textProofBytes) + "\x00"
	if got, err := Decode([]byte(ByteOrderMark + want)); string(got) != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestReadingEndsWithItsContext(t *testing.T) {
	path := filepath.Join(t.TempDir(), "long")
	if err := os.WriteFile(path, bytes.Repeat([]byte("a\n"), bufferBytes), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	r, err := OpenContext(ctx, path)
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	if n, err := io.Copy(io.Discard, r); !errors.Is(err, context.Canceled) || n >= bufferBytes {
		t.Errorf("read %d bytes, then %v", n, err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"a\r\nb", "\xff\xfea\x00\r\x00", gzipped("\uFEFFa\r")} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := Decode(data)
		if err != nil {
			return
		}
		if bytes.ContainsRune(text, '\r') {
			t.Errorf("a CR is left in %q", text)
		}
	})
}
