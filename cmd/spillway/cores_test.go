package main

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneCoreOnlyWhileTheLoadIsLight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tick = 100 * time.Millisecond
		start := time.Now()
		var used time.Duration
		var changes []string
		c := &cores{
			setSingle:  func(single bool) { changes = append(changes, fmt.Sprint(time.Since(start), single)) },
			processCPU: func() (time.Duration, bool) { return used, true },
		}
		for _, use := range []float64{0.05, 0.2, 0.9, 0.2, 0.05} { // for two seconds each
			for range 20 {
				time.Sleep(tick)
				used += time.Duration(use * float64(tick))
				c.look()
			}
		}
		if got := fmt.Sprint(changes); got != "[1.1s true 4.1s false 9s true]" {
			t.Error(got)
		}
	})
}
