package main

import (
	"context"
	"errors"
)

// Exit codes are a fixed interface.
const (
	exitDone        = 0
	exitCouldNotRun = 1
	exitBadInput    = 2
	exitGateFailed  = 3
	exitInterrupted = 130
)

// errGateFailed ends a command that has already printed the failed checks.
var errGateFailed = errors.New("the gate failed")

// inputError is an error that the user can mend by changing a flag or a file.
type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

// badInput gives err exit code 2. It returns nil for nil.
func badInput(err error) error {
	if err == nil {
		return nil
	}
	return inputError{err}
}

func exitCode(err error) int {
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.Is(err, errGateFailed):
		return exitGateFailed
	case errors.As(err, new(inputError)):
		return exitBadInput
	default:
		return exitCouldNotRun
	}
}
