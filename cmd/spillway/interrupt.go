package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// stopGrace is how long an interrupted command has to return. The rest of the promised second is
// for the system to take back the memory of a large process.
const stopGrace = 600 * time.Millisecond

// sameEvent is quicker than anybody presses a key twice.
const sameEvent = 50 * time.Millisecond

// interruptible returns a context that the first signal cancels.
//
// A command that waits on a pipe cannot look at its context, so after stopGrace exit is called
// anyway. That loses nothing: a result stays in memory until it is published, and exit waits for
// a file that is being written. A second signal calls exit at once.
func (a *app) interruptible(signals <-chan os.Signal, exit func(code int)) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		first := time.Now()
		// Ctrl-C also ends the tee that reads our output. Writing to it must not kill us.
		signal.Ignore(syscall.SIGPIPE)
		cancel()
		time.AfterFunc(stopGrace, func() {
			a.awaitWriting()
			exit(exitInterrupted)
		})

		// One event may send several: a closed terminal hangs up twice, and timeout signals us and then our group.
		for again := range signals {
			if again != syscall.SIGHUP && time.Since(first) >= sameEvent {
				exit(exitInterrupted)
				return
			}
		}
	}()
	return ctx
}

// awaitWriting returns once nothing is half written, and lets no other write begin.
func (a *app) awaitWriting() {
	if !a.writing.TryLock() {
		fmt.Fprintln(a.stderr, "Waiting for a write to end. Interrupt again to exit at once.")
		a.writing.Lock()
	}
}
