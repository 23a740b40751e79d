package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

const (
	terminalProgressEvery = 100 * time.Millisecond // looks live, and can still be read
	plainProgressEvery    = 5 * time.Second        // keeps the log of an hour's run under a thousand lines
)

// progressLine shows the state of a long job on stderr. A terminal gets one
// line, rewritten in place; a log gets a plain line every few seconds. A job
// shorter than one interval prints nothing. It is safe for concurrent use.
//
// Spillway prints no colour and no escape sequence, so NO_COLOR always holds.
type progressLine struct {
	w     io.Writer
	width int // of the terminal; 0 for a log
	every time.Duration

	mu    sync.Mutex
	last  time.Time
	shown int // characters now on the terminal's line
}

func (a *app) progress() *progressLine {
	p := &progressLine{w: a.stderr, every: plainProgressEvery, last: time.Now()}
	if width := terminalWidth(a.stderr); width > 1 {
		p.width, p.every = width, terminalProgressEvery
	}
	return p
}

// terminalWidth is 0 unless w is a terminal that can rewrite a line.
func terminalWidth(w io.Writer) int {
	file, isFile := w.(*os.File)
	if !isFile || os.Getenv("TERM") == "dumb" {
		return 0
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	return width
}

// Update shows the latest state. It may be called as often as wanted.
func (p *progressLine) Update(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.last) < p.every {
		return
	}
	p.last = time.Now()
	text := strings.ReplaceAll(printable(fmt.Sprintf(format, args...)), "\n", " ")
	if p.width == 0 {
		fmt.Fprintln(p.w, text)
		return
	}
	line := []rune(text)
	line = line[:min(len(line), p.width-1)] // a wrapped line cannot be rewritten
	fmt.Fprintf(p.w, "\r%-*s", p.shown, string(line))
	p.shown = len(line)
}

// Stages shows which stage a job is in and how long it has run, also while one stage lasts.
// The job calls begin with each, and done at its end.
func (p *progressLine) Stages(job string) (begin func(stage string), done func()) {
	var stage atomic.Value
	stage.Store("starting")
	start, stop := time.Now(), make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		for tick := time.Tick(terminalProgressEvery); ; {
			select {
			case <-tick:
				p.Update("%s: %s, %s", job, stage.Load(), time.Since(start).Round(time.Second))
			case <-stop:
				return
			}
		}
	})
	return func(name string) { stage.Store(name) }, func() {
		close(stop)
		showing.Wait()
		p.Done()
	}
}

// Done clears the line, ready for results. The line can be used again.
func (p *progressLine) Done() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shown > 0 {
		fmt.Fprintf(p.w, "\r%*s\r", p.shown, "")
		p.shown = 0
	}
}
