package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/scenarios"
)

// keepHeapTight is for the commands that hold a packed run, until they call done.
//
// The collector usually lets the heap double between its cycles. A packed run has almost no pointers, so cycles
// cost little and can be frequent. The ballast spares a small heap that; it is never touched, and takes no memory.
func keepHeapTight() (done func()) {
	const growthPercent, ballastBytes = 10, 100 << 20
	ballast := make([]byte, ballastBytes)
	usual := debug.SetGCPercent(growthPercent)
	return func() {
		debug.SetGCPercent(usual)
		runtime.KeepAlive(ballast)
	}
}

// checkRecordable refuses a scenario whose RUN could not be opened again.
func checkRecordable(s *scenarios.Scenario, shards int) error {
	if n := s.Size() / max(shards, 1); n > textfile.MaxRequests {
		return badInput(fmt.Errorf("%s makes about %s requests, and a RUN may hold %s; send fewer",
			s.Name, units.Count(n), units.Count(textfile.MaxRequests)))
	}
	return nil
}
