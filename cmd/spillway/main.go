// Spillway measures an LLM server, fits a queueing model to the measurements,
// and says which queue limit and host cache size to set.
//
// This package holds only flags, wiring and exit codes. Each command has a file of its name, in
// which it checks its flags, reads its inputs, calls the library and publishes a result. Start with
//
//	app.go        the list of commands, and how an error becomes an exit code
//	cache.go      a short command, of the same form as the rest
//	result.go     output that appears whole or not at all
//	outputs.go    the check that no output replaces an input
//	interrupt.go  how Ctrl-C ends any command within a second
//
// Commands share inputs.go for scenarios and deployments, and target.go for a server to load.
package main

import (
	"os"
	"os/signal"
	"syscall"
)

func main() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}

	a := &app{args: os.Args[1:], stdout: os.Stdout, stderr: os.Stderr}
	ctx := a.interruptible(signals, os.Exit)
	os.Exit(a.execute(ctx))
}
