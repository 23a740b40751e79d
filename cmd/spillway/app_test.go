package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestExitCodes(t *testing.T) {
	for want, err := range map[int]error{
		0:   badInput(nil),
		1:   errors.New("connection refused"),
		2:   fmt.Errorf("wrapped: %w", badInput(errors.New("no such key"))),
		3:   errGateFailed,
		130: badInput(fmt.Errorf("while reading: %w", context.Canceled)),
	} {
		if got := exitCode(err); got != want {
			t.Errorf("exit code %d for %v, want %d", got, err, want)
		}
	}
}

func TestProgress(t *testing.T) {
	for name, c := range map[string]struct {
		width int
		want  string
	}{
		"log":      {0, "a long \uFFFD[2J line\nshort\n"},
		"terminal": {7, "\ra long\rshort \r     \r"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			p := (&app{stderr: &out}).progress()
			p.width = c.width
			p.Update("too early")
			time.Sleep(p.every)
			p.Update("a long %s line", "\x1b[2J")
			p.Update("too soon")
			time.Sleep(p.every)
			p.Update("short")
			p.Done()
			if out.String() != c.want {
				t.Errorf("%s: got %q, want %q", name, &out, c.want)
			}
		})
	}
}

func TestCommandLineHoldsNoSecret(t *testing.T) {
	a := &app{args: []string{
		"run", "my file.yaml", "--url", "https://user:secret@host/v1?key=secret", "--url=user:secret@host:80",
		"--header", "Authorization: Bearer secret", "-HX-Key: secret", "--header=secret", "-H=a:secret",
		"-H", "b:secret", "--set", "load=2", "--url", "host/secret/v1#secret", "http://host/a,secret",
		"--set", "streams.0.headers.X-Key=secret", "--set=streams.a={model: m, body: {user: secret}}",
	}}
	want := "spillway run 'my file.yaml' --url https://host/v1 --url=host:80 " +
		"--header Authorization:REDACTED -HX-Key:REDACTED --header=REDACTED -H=a:REDACTED -H b:REDACTED --set load=2 " +
		"--url host/REDACTED/v1 http://host/REDACTED --set streams.0.headers.X-Key=REDACTED " +
		"'--set=streams.a={model: m, bodyREDACTED'"
	if got := a.commandLine(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAResultIsAllOrNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "report.html")
	var stdout strings.Builder
	publish := func(text string, failure error) error {
		out := (&app{stdout: &stdout}).newResult()
		out.printf("%s", text)
		out.writeFile(path, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return errors.Join(err, failure)
		})
		return out.publish(t.Context())
	}
	check(t, publish("old", nil))
	if err := publish("new", io.ErrShortWrite); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("the error should name the cause: %v", err)
	}
	text, _ := os.ReadFile(path)
	files, _ := os.ReadDir(filepath.Dir(path))
	if string(text) != "old" || stdout.String() != "old" || len(files) != 1 {
		t.Errorf("a failed result left %d files, wrote %q and printed %q", len(files), text, &stdout)
	}
}

func TestWriteFileNamesThePlace(t *testing.T) {
	a, dir := new(app), t.TempDir()
	if err := a.writeFile(dir, nil); exitCode(err) != exitBadInput {
		t.Errorf("writing over a folder: %v", err)
	}
	check(t, a.writeFile(filepath.Join(dir, "file"), nil))
	underFile := filepath.Join(dir, "file", "report.html")
	if err := a.writeFile(underFile, nil); err == nil || !strings.Contains(err.Error(), underFile) {
		t.Errorf("the error should name the file: %v", err)
	}
}

func TestParseBody(t *testing.T) {
	body, err := parseBody([]string{`{"a": 1}`, "b=word", "c=null", `d={"broken`, "e="})
	check(t, err)
	if got, want := fmt.Sprintf("%s", body), `map[a:1 b:"word" c:null d:{"broken e:""]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, field := range []string{"secret", "=secret", `{"a=secret`} {
		if _, err := parseBody([]string{field}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", field, err)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
