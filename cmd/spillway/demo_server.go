package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/loadgen"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

func overLoopback(handler http.Handler) (loadgen.Config, io.Closer, error) {
	server, err := startServer("127.0.0.1:0", handler)
	if err != nil {
		return loadgen.Config{}, nil, err
	}
	return loadgen.Config{URL: server.url}, server, nil
}

// perform sends compressed, which is s sped up, to a new server of the same speed.
// It returns the run as if s had been sent in real time.
func (d *demo) perform(ctx context.Context, deployment *model.Deployment, s, compressed *scenarios.Scenario, speed float64) (*record.Run, error) {
	handler, err := newMock(deployment, speed, 0)
	if err != nil {
		return nil, err
	}
	cfg, server, err := d.connect(handler)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	cfg.ScrapeEvery = max(scale(5*time.Second, 1/speed), 10*time.Millisecond)
	cfg.Progress = func(p loadgen.Progress) {
		ttft := ""
		if p.TTFT > 0 {
			ttft = ", TTFT " + units.Duration(scale(p.TTFT, speed))
		}
		d.line.Update("   %s simulated: %d sent, %d in flight, %d rejected%s",
			units.Duration(scale(p.Elapsed, speed)), p.Sent, p.InFlight, p.Rejected, ttft)
	}
	run, err := loadgen.Collect(ctx, compressed, cfg)
	if err != nil {
		return nil, err
	}
	if run.Warned("client_behind") || run.Warned("slow_send") {
		d.busy.Store(true)
	}

	for i := range run.Requests {
		r := &run.Requests[i]
		for _, t := range []*time.Duration{&r.Scheduled, &r.Dispatched, &r.Sent, &r.TTFT, &r.E2E, &r.MaxGap} {
			*t = scale(*t, speed)
		}
	}
	for i := range run.Samples {
		run.Samples[i].At = scale(run.Samples[i].At, speed)
	}
	run.Warnings = append(run.Warnings, record.Warning{
		Code: "simulated", Message: fmt.Sprintf("the server was simulated, and the measured times were multiplied by %g", speed),
	})
	run.Fingerprint = s.Fingerprint()
	run.Scenario, err = json.Marshal(s)
	return run, err
}

func scale(d time.Duration, factor float64) time.Duration {
	return time.Duration(float64(d) * factor)
}
