package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/loadgen/mock"
	"github.com/spillway-llm/spillway/model"
)

type serveFlags struct {
	deployment, listen string
	sets               []string
	speed              float64
	contextTokens      int
	lifetime           time.Duration
}

func newServeCommand(a *app) *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve --deployment DEPLOYMENT",
		Short: "Serve a simulated deployment over HTTP, with no GPU",
		Long: `Serve a simulated deployment over HTTP, to try clients and pipelines with no GPU.

It queues, caches and rejects as the deployment says, in the words of its engine
and router. A word of a prompt counts as one token. The server's URL is printed
on standard output once it listens.`,
		Example: `  spillway serve --deployment examples/colocated.yaml
  spillway serve --deployment fitted.yaml --speed 10 --listen 127.0.0.1:0 --for 5m
  spillway serve --set engine=vllm --set prefill.tokens_per_s=8000 --set max_queued_requests=16`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.deployment, "deployment", "", "deployment `FILE` to simulate")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:30000", "`HOST:PORT` to listen on; port 0 picks a free one")
	flags.Float64Var(&f.speed, "speed", 1, "simulated seconds per real second")
	flags.IntVar(&f.contextTokens, "context-tokens", 0, "longest sequence (default: what the KV pool holds)")
	flags.DurationVar(&f.lifetime, "for", 0, "stop after this long (default: when interrupted)")
	addSetFlag(cmd, &f.sets)
	return cmd
}

func (f serveFlags) check() error {
	_, port, err := net.SplitHostPort(f.listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	switch {
	case err != nil:
		return fmt.Errorf("--listen %s: write HOST:PORT, such as 127.0.0.1:30000", f.listen)
	case f.deployment == "" && len(f.sets) == 0:
		return errors.New("say what to simulate: --deployment FILE, or keys such as --set prefill.tokens_per_s=3300")
	case f.speed <= 0:
		return errors.New("--speed must be above 0; 1 is real time")
	case f.lifetime < 0:
		return errors.New("--for cannot be negative")
	}
	return nil
}

func (a *app) serve(ctx context.Context, f serveFlags) error {
	if err := f.check(); err != nil {
		return badInput(err)
	}
	d, err := model.LoadDeployment(f.deployment, f.sets...)
	if err != nil {
		return badInput(err)
	}
	handler, err := newMock(d, f.speed, f.contextTokens)
	if err != nil {
		return badInput(err)
	}
	server, err := startServer(f.listen, handler)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer server.Close()

	pace := "in real time"
	if f.speed != 1 {
		pace = fmt.Sprintf("at %g times real speed", f.speed)
	}
	fmt.Fprintf(a.stderr, "Simulating %s %s. Interrupt to stop.\n", d.Scheduler(), pace)
	if d.Mode == model.PD && d.MaxQueuedRequests > 0 && d.Scheduler() == model.SGLang {
		fmt.Fprintln(a.stderr, "warning: max_queued_requests is ignored in pd mode, as it is by SGLang; router.max_concurrent_requests sets a limit")
	}
	fmt.Fprintln(a.stdout, server.url)

	var expired <-chan time.Time
	if f.lifetime > 0 {
		expired = time.After(f.lifetime)
	}
	select {
	case <-expired:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case err := <-server.failed:
		return err
	}
}

func newMock(d *model.Deployment, speed float64, contextTokens int) (*mock.Server, error) {
	engine, err := d.EngineConfig()
	if err != nil {
		return nil, err
	}
	return mock.New(mock.Config{
		Engine: engine, Dialect: d.Scheduler(), Speed: speed, Model: d.Model, ContextTokens: contextTokens,
		TP: d.TP, DPAttention: d.DPAttention, KVDtype: d.KV.Dtype,
		HiCacheSizeGB: d.HiCache.SizeGB, HiCacheRatio: d.HiCache.Ratio, RetryAfter: d.Router.RetryAfter,
	})
}

// localServer serves until Close, which also cuts its open streams.
type localServer struct {
	*http.Server
	url    string
	failed chan error
}

func startServer(address string, handler http.Handler) (*localServer, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &localServer{
		Server: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute},
		url:    "http://" + listener.Addr().String(),
		failed: make(chan error, 1),
	}
	go func() { s.failed <- s.Serve(listener) }()
	return s, nil
}
