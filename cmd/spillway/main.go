// Spillway measures an LLM server, fits a queueing model to the measurements,
// and says which queue limit and host cache size to set.
//
// This package holds only flags, wiring and exit codes, one file per command.
// Start with app.go, then commands.go.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

func main() {
	floor := heapFloor(os.Args[1:])
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx := interruptible(signals, os.Stderr, os.Exit)
	code := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	runtime.KeepAlive(floor)
	os.Exit(code)
}

// interruptible returns a context that the first signal cancels, so that the
// command can stop and keep its results. The second signal calls exit.
func interruptible(signals <-chan os.Signal, stderr io.Writer, exit func(int)) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		fmt.Fprintln(stderr, "\nStopping. Interrupt again to exit at once.")
		cancel()
		<-signals
		exit(exitInterrupted)
	}()
	return ctx
}
