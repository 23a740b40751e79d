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

func TestFirstInterruptCancelsAndSecondExits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, exits := make(chan os.Signal), make(chan int, 1)
		ctx := interruptible(signals, io.Discard, func(code int) { exits <- code })
		signals <- os.Interrupt
		synctest.Wait()
		if ctx.Err() == nil || len(exits) > 0 {
			t.Fatalf("after one interrupt: context error %v, %d exits", ctx.Err(), len(exits))
		}
		signals <- os.Interrupt
		if code := <-exits; code != 130 {
			t.Errorf("exit code %d", code)
		}
	})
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
		"--header", "Authorization: Bearer secret", "-HX-Key: secret", "--header=secret", "--set", "load=2",
	}}
	want := "spillway run 'my file.yaml' --url https://host/v1 --url=host:80 " +
		"--header Authorization:REDACTED -HX-Key:REDACTED --header=REDACTED --set load=2"
	if got := a.commandLine(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWriteFileIsAllOrNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "report.html")
	write := func(text string, failure error) error {
		return writeFile(path, func(w io.Writer) error {
			_, err := io.WriteString(w, strings.Repeat(text, 10_000))
			return errors.Join(err, failure)
		})
	}
	if err := write("old", nil); err != nil {
		t.Fatal(err)
	}
	if err := write("new", io.ErrShortWrite); !errors.Is(err, io.ErrShortWrite) || !strings.Contains(err.Error(), path) {
		t.Errorf("the error should name the cause and the file: %v", err)
	}
	text, _ := os.ReadFile(path)
	files, _ := os.ReadDir(filepath.Dir(path))
	if string(text) != strings.Repeat("old", 10_000) || len(files) != 1 {
		t.Errorf("a failed write left %d files, and the target starts %.6q", len(files), text)
	}
	if err := writeFile(filepath.Dir(path), nil); exitCode(err) != exitBadInput {
		t.Errorf("writing over a folder: %v", err)
	}
}
