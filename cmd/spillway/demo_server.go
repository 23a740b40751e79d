package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/loadgen"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports/gate"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	demoScrapeEvery = 5 * time.Second       // in simulated time
	demoScrapeFloor = 10 * time.Millisecond // in real time: more scrapes would slow the load
)

func overLoopback(handler http.Handler) (loadgen.Config, io.Closer, error) {
	server, err := startServer("127.0.0.1:0", handler)
	if err != nil {
		return loadgen.Config{}, nil, err
	}
	return loadgen.Config{URL: server.url}, server, nil
}

// perform sends compressed, which is s sped up, to a new server of the same speed. It gives the
// trial its run, as if s had been sent in real time, and its verdict.
func (d *demo) perform(ctx context.Context, t *trial, s, compressed *scenarios.Scenario, speed float64) error {
	deployment, err := d.server.With(t.sets...)
	if err != nil {
		return err
	}
	if t.run, err = d.collect(ctx, deployment, compressed, speed); err != nil {
		return err
	}
	if t.run.Warned(string(warn.ClientBehind)) || t.run.Warned(string(warn.SlowSend)) {
		d.busy.Store(true)
	}
	stretch(t.run, speed)
	t.run.Fingerprint = s.Fingerprint()
	if t.run.Scenario, err = json.Marshal(s); err != nil {
		return err
	}
	t.verdict, err = gate.EvaluateContext(ctx, t.run, gate.Options{})
	return err
}

func (d *demo) collect(
	ctx context.Context, deployment *model.Deployment, s *scenarios.Scenario, speed float64,
) (*record.Run, error) {
	handler, err := newMock(deployment, speed, 0)
	if err != nil {
		return nil, err
	}
	cfg, server, err := d.connect(handler)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	cfg.ScrapeEvery = max(scale(demoScrapeEvery, 1/speed), demoScrapeFloor)
	cfg.Progress = func(p loadgen.Progress) {
		ttft := ""
		if p.TTFT > 0 {
			ttft = ", TTFT " + units.Duration(scale(p.TTFT, speed))
		}
		d.line.Update("   %s simulated: %d sent, %d in flight, %d rejected%s",
			units.Duration(scale(p.Elapsed, speed)), p.Sent, p.InFlight, p.Rejected, ttft)
	}
	return loadgen.Collect(ctx, s, cfg)
}

// stretch multiplies a run's times by speed, and notes that in the run.
func stretch(run *record.Run, speed float64) {
	for i := range run.Requests {
		r := &run.Requests[i]
		times := []*time.Duration{&r.Scheduled, &r.Dispatched, &r.Sent, &r.TTFT, &r.E2E, &r.MaxGap, &r.Answer}
		for _, t := range times {
			*t = scale(*t, speed)
		}
		r.Buffered = false // tokens only came together because time was compressed
	}
	run.Warnings = slices.DeleteFunc(run.Warnings, func(w record.Warning) bool {
		return w.Code == string(warn.BufferedStream)
	})
	for i := range run.Samples {
		run.Samples[i].At = scale(run.Samples[i].At, speed)
	}
	run.Warnings = append(run.Warnings,
		warn.Simulated.Newf("the server was simulated, and the measured times were multiplied by %g", speed))
}

func scale(d time.Duration, factor float64) time.Duration {
	return time.Duration(float64(d) * factor)
}
