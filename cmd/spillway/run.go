package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/loadgen"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/slo"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/scenarios"
)

// keptRunID is the run id of --keep-text. Runs with one id send the same text.
const keptRunID = "kept"

type runFlags struct {
	target                  *target
	out                     string
	sets                    []string
	json, overwrite, dryRun bool
	findLoad                bool

	stopTTFT, outage time.Duration
	stopFailures     int

	shard, startAt, runID string
	keepText              bool
}

// dryRunDocument is what run --dry-run --json prints.
type dryRunDocument struct {
	loadgen.Workload
	Warnings []record.Warning `json:"warnings"`
}

func newRunCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run SCENARIO --url URL --out RUN",
		Short: "Send a scenario to a server and record every request",
		Long: `Send a scenario to a server and record every attempt in the folder RUN.
SCENARIO is a file or a built-in name. Ctrl-C keeps what has been recorded.`,
		Example: `  spillway run burst --dry-run
  spillway run burst --url 127.0.0.1:30000 --out runs/burst
  spillway run chat --url 127.0.0.1:30000 --set load=2 --stop-ttft 60s --out runs/chat
  spillway run chat --url 127.0.0.1:30000 --find-load --out runs/limit`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.run(cmd.Context(), args[0], f)
		},
	}
	f.target = addTargetFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "the `RUN` folder to write; {shard} becomes the shard's number")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace an existing RUN")
	addSetFlag(cmd, &f.sets)
	flags.BoolVar(&f.json, "json", false, "print the summary as JSON")
	flags.BoolVar(&f.dryRun, "dry-run", false, "count requests, tokens and time, and send nothing")
	flags.BoolVar(&f.findLoad, "find-load", false, "find the highest load that meets the slo, in a few runs")
	flags.BoolVar(&f.keepText, "keep-text", false, "send the same text in every run, to measure a warm cache")
	flags.DurationVar(&f.stopTTFT, "stop-ttft", 0, "stop once a request has waited this long for its first token")
	flags.IntVar(&f.stopFailures, "stop-failures", 0, "stop at `N` failed attempts; rejections do not count")
	flags.DurationVar(&f.outage, "outage-timeout", loadgen.DefaultOutageTimeout,
		"stop when the server has been down for this long")
	flags.StringVar(&f.shard, "shard", "", "send share `I/N`, counted from 0; auto or auto/N asks Kubernetes or Slurm")
	flags.StringVar(&f.startAt, "start-at", "", "the shards' common start `TIME`: RFC 3339, or seconds since 1970")
	flags.StringVar(&f.runID, "run-id", "", "shards with one `ID` share their text (default the start time)")
	flags.SortFlags = false
	for _, other := range []string{"dry-run", "shard", "start-at", "keep-text", "run-id"} {
		cmd.MarkFlagsMutuallyExclusive("find-load", other)
	}
	return cmd
}

func (a *app) run(ctx context.Context, scenario string, f runFlags) error {
	cfg, err := f.config()
	if err != nil {
		return badInput(err)
	}
	s, err := scenarios.LoadContext(ctx, scenario, f.sets...)
	if err != nil {
		return badInput(err)
	}
	if f.findLoad {
		return a.findLoad(ctx, s, cfg, f)
	}
	if !f.dryRun {
		return a.measure(ctx, s, cfg, f)
	}

	workload, err := loadgen.DryRunContext(ctx, s, cfg)
	if err != nil {
		return err
	}
	out := a.newResult()
	if f.json {
		out.printJSON(dryRunDocument{workload, []record.Warning{}})
	} else {
		printWorkload(out, s.Name, workload)
	}
	return out.publish(ctx)
}

func (f runFlags) config() (loadgen.Config, error) {
	cfg, err := f.target.config()
	if err != nil {
		return cfg, err
	}
	if cfg.Shard, cfg.Shards, err = parseShard(f.shard); err != nil {
		return cfg, err
	}
	if cfg.StartAt, err = parseStart(f.startAt); err != nil {
		return cfg, err
	}
	cfg.StopTTFT = f.stopTTFT
	cfg.StopFailures = f.stopFailures
	cfg.OutageTimeout = f.outage
	cfg.RunID = f.runID
	if f.keepText {
		cfg.RunID = cmp.Or(f.runID, keptRunID)
	}
	switch {
	case f.dryRun && cfg.URL == "":
		return cfg, nil
	case cfg.URL == "":
		return cfg, errors.New("run needs --url, such as --url 127.0.0.1:30000; --dry-run needs no server")
	case f.out == "" && !f.dryRun:
		return cfg, errors.New("run needs --out, the folder to record in, such as --out runs/first")
	}
	return cfg, cfg.Check()
}

// measure sends the load. However it ends, what was recorded is kept and summarised.
func (a *app) measure(ctx context.Context, s *scenarios.Scenario, cfg loadgen.Config, f runFlags) error {
	dir := strings.ReplaceAll(f.out, "{shard}", strconv.Itoa(cfg.Shard))
	if err := cmp.Or(checkRecordable(s, cfg.Shards), record.CheckOut(dir, f.overwrite)); err != nil {
		return badInput(err)
	}
	folder := &runFolder{app: a, dir: dir, overwrite: f.overwrite, tally: record.NewTally(slo.Targets(s))}
	meta, loadErr := a.record(ctx, s, cfg, folder)
	if meta == nil {
		return loadErr
	}

	summary := folder.tally.Summary()
	summary.Kind = meta.Kind
	summary.Warnings = slices.Concat(meta.Warnings, summary.Warnings)
	out := a.newResult()
	out.warn(summary.Warnings[folder.warned:])
	if f.json {
		out.printJSON(summary)
	} else {
		out.print(summaryText(dir, summary))
	}
	return errors.Join(loadErr, publishRecorded(ctx, out))
}

// record sends a scenario into a folder. It returns the facts of what was recorded whole, even with an error.
func (a *app) record(
	ctx context.Context, s *scenarios.Scenario, cfg loadgen.Config, folder *runFolder,
) (*record.Meta, error) {
	// Whatever reads our progress may end first, as tee does at Ctrl-C.
	signal.Ignore(syscall.SIGPIPE)
	clearProgress := a.showProgress(&cfg)
	meta, err := loadgen.Run(ctx, s, cfg, folder)
	clearProgress()
	if !folder.begun() {
		return nil, loadError(err)
	}
	if err := folder.finish(meta); err != nil {
		return nil, err // it says how much was kept
	}
	if err != nil {
		err = fmt.Errorf("%w; the records so far are in %s", err, folder.dir)
	}
	return &meta, err
}

// publishRecorded tells of a measurement even after an interrupt. It is on disk,
// so a reader that has gone is no failure.
func publishRecorded(ctx context.Context, out *result) error {
	if err := out.publish(context.WithoutCancel(ctx)); !errors.Is(err, syscall.EPIPE) {
		return err
	}
	return nil
}

// runFolder is the sink that fills a RUN. It makes the folder only once the
// server has passed its checks, so that a wrong URL leaves nothing behind.
type runFolder struct {
	*record.Writer
	app       *app
	dir       string
	overwrite bool
	tally     *record.Tally           // nil for none
	first     func(record.Meta) error // called before the folder is made, unless it is nil
	warned    int                     // how many warnings were shown before the load
}

// Begin holds app.writing until finish, so that an interrupt waits for the attempts in flight to be recorded.
func (f *runFolder) Begin(meta record.Meta) (err error) {
	f.app.writing.Lock()
	meta.Command = f.app.commandLine()
	if f.first != nil {
		err = f.first(meta)
	}
	if err == nil {
		f.Writer, err = record.Create(f.dir, meta, f.overwrite)
	}
	if err != nil {
		f.app.writing.Unlock()
		if errors.Is(err, record.ErrExists) {
			return badInput(err)
		}
		return err
	}
	f.warned = len(meta.Warnings)
	_ = reports.WriteWarnings(f.app.stderr, meta.Warnings) // they are in the run too
	return nil
}

func (f *runFolder) begun() bool { return f.Writer != nil }

func (f *runFolder) Write(r *record.Request) error {
	if f.tally != nil {
		f.tally.Add(r)
	}
	return f.Writer.Write(r)
}

func (f *runFolder) finish(meta record.Meta) error {
	defer f.app.writing.Unlock()
	meta.Command = f.app.commandLine()
	return f.Close(meta)
}

func printWorkload(out *result, name string, w loadgen.Workload) {
	const mostSeconds = 1e9 // well within what a time.Duration holds
	about := ""
	if w.Estimated {
		about = "about "
	}
	duration := "all at once"
	if w.Duration > 0 {
		duration = about + units.Duration(scale(time.Second, min(w.Duration, mostSeconds)))
	}
	out.printf("%s: dry run, nothing was sent\n", reports.Plain(name))
	out.printf("  requests       %s%s\n", about, units.Count(w.Requests))
	out.printf("  prompt tokens  %s%s (longest %s)\n", about, units.Count(w.PromptTokens), units.Count(w.LongestPrompt))
	out.printf("  output tokens  %s%s\n", about, units.Count(w.OutputTokens))
	out.printf("  duration       %s, then the wait for replies\n", duration)
	if w.ClosedLoop {
		out.printf("Some sends wait for replies. These figures assume that each takes 1 s and none is retried.\n")
	}
}
