//go:build !unix

package main

import "time"

func processCPU() (used time.Duration, known bool) { return 0, false }
