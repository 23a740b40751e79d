package textfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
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
		"UTF-16LE":          unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":          unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"unmarked UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"unmarked UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"UTF-32":            utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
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
		"PK\x03\x04rest":     "Excel",
		"\x28\xb5\x2f\xfdxx": "zstd",
		"version https://git-lfs.github.com/spec/v1\n": "git lfs pull",
		"\x7fELF\x02\x01\x00":                          "not a text file",
		gzipped(strings.Repeat("1,2,3\n", 999))[:40]:   "cut short",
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

	_, err = objectsOf(`{"a":` + strings.Repeat("[", 1000))
	wantError(t, err, "nested deeper")
}

func objectsOf(text string) (found []string, err error) {
	r, _ := SniffJSON(strings.NewReader(text))
	problems := &Problems{Path: "f"}
	for o := NewObjects(r, problems); o.Next(); {
		found = append(found, string(o.Bytes()))
	}
	return found, problems.Err()
}

func TestObjects(t *testing.T) {
	const a, b = `{"a":"}\"NaN"}`, `{"b":[null,null,{}]}`
	for _, text := range []string{
		a + "\n" + b,
		"Exported on Monday\n\n" + a + "\n\n# a note\n\uFEFF" + b + "\n",
		"[\n  " + a + ",\n  " + b + "\n]\n",
		a + `{"b":[NaN,-Infinity,{}]}`,
	} {
		got, err := objectsOf(text)
		if _, isJSON := SniffJSON(strings.NewReader(text)); !isJSON || err != nil || !slices.Equal(got, []string{a, b}) {
			t.Errorf("%q: JSON %v, objects %q, error %v", text, isJSON, got, err)
		}
	}
	if _, isJSON := SniffJSON(strings.NewReader("[draft] {one}\na,b\n1,\"{\"\"x\"\":1}\"\n")); isJSON {
		t.Error("a table was taken for JSON")
	}
}

func TestEveryBrokenLineIsListed(t *testing.T) {
	got, err := objectsOf("{\"a\":1\n{\"b\":2}\n{\"c\":\"cut\noops\n{\"d\":4}\n{\"e\":")
	if !slices.Equal(got, []string{`{"b":2}`, `{"d":4}`}) {
		t.Errorf("got %q", got)
	}
	for _, want := range []string{"f:1: this JSON object is never closed", "f:3: a string", "f:4: this is not", "f:6: the file ends"} {
		wantError(t, err, want)
	}
	_, err = objectsOf(`[{"a":1},`)
	wantError(t, err, "cut short")
	_, err = objectsOf("{}\n" + strings.Repeat("x\n", 100))
	wantError(t, err, "stopped after 20 problems")
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"a\r\nb", "\xff\xfea\x00\r\x00", gzipped("\uFEFFa\r"), `[{"a":NaN},{"b":"\""}]`} {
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
		objects, _ := objectsOf(string(text))
		for _, o := range objects {
			if o[0] != '{' {
				t.Errorf("%q is no object", o)
			}
		}
	})
}
