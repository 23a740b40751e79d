package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/loadgen"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/scenarios"
)

type runFlags struct {
	*target
	out, shard, startAt, runID        string
	sets                              []string
	json, overwrite, dryRun, keepText bool
	stopTTFT, outage                  time.Duration
	stopFailures                      int
}

func newRunCommand(a *app) *cobra.Command {
	var r runFlags
	cmd := &cobra.Command{
		Use:   "run SCENARIO --url URL --out RUN",
		Short: "Send a scenario to a server and record every request",
		Long: `Send a scenario to a server and record every attempt in the folder RUN.
SCENARIO is a file or a built-in name. Ctrl-C keeps what has been recorded.`,
		Example: `  spillway run burst --dry-run
  spillway run burst --url 127.0.0.1:30000 --out runs/burst
  spillway run chat --url 127.0.0.1:30000 --set load=2 --stop-ttft 60s --out runs/chat`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := r.config()
			if err != nil {
				return badInput(err)
			}
			s, err := scenarios.Load(args[0], r.sets...)
			if err != nil {
				return badInput(err)
			}
			if r.dryRun {
				return r.printWorkload(a, s, cfg)
			}
			return r.run(cmd.Context(), a, s, cfg)
		},
	}
	r.target = addTargetFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&r.out, "out", "", "the `RUN` folder to write; {shard} becomes the shard's number")
	f.BoolVar(&r.overwrite, "overwrite", false, "replace an existing RUN")
	addSetFlag(cmd, &r.sets)
	f.BoolVar(&r.json, "json", false, "print the summary as JSON")
	f.BoolVar(&r.dryRun, "dry-run", false, "count requests, tokens and time, and send nothing")
	f.BoolVar(&r.keepText, "keep-text", false, "send the same text in every run, to measure a warm cache")
	f.DurationVar(&r.stopTTFT, "stop-ttft", 0, "stop once a request has waited this long for its first token")
	f.IntVar(&r.stopFailures, "stop-failures", 0, "stop at `N` failed attempts; rejections do not count")
	f.DurationVar(&r.outage, "outage-timeout", loadgen.DefaultOutageTimeout, "stop when the server has been down for this long")
	f.StringVar(&r.shard, "shard", "", "send share `I/N`, counted from 0; auto or auto/N asks Kubernetes or Slurm")
	f.StringVar(&r.startAt, "start-at", "", "the shards' common start `TIME`: RFC 3339, or seconds since 1970")
	f.StringVar(&r.runID, "run-id", "", "shards with one `ID` share their text (default the start time)")
	f.SortFlags = false
	return cmd
}

func (r *runFlags) config() (loadgen.Config, error) {
	cfg, err := r.target.config()
	if err != nil {
		return cfg, err
	}
	if cfg.Shard, cfg.Shards, err = parseShard(r.shard); err != nil {
		return cfg, err
	}
	if cfg.StartAt, err = parseStart(r.startAt); err != nil {
		return cfg, err
	}
	cfg.StopTTFT, cfg.StopFailures, cfg.OutageTimeout, cfg.RunID = r.stopTTFT, r.stopFailures, r.outage, r.runID
	if r.keepText && r.runID == "" {
		cfg.RunID = "kept"
	}
	switch {
	case r.dryRun && r.url == "":
		return cfg, nil
	case r.url == "":
		return cfg, errors.New("run needs --url, such as --url 127.0.0.1:30000; --dry-run needs no server")
	case r.out == "" && !r.dryRun:
		return cfg, errors.New("run needs --out, the folder to record in, such as --out runs/first")
	}
	return cfg, cfg.Check()
}

func (r *runFlags) run(ctx context.Context, a *app, s *scenarios.Scenario, cfg loadgen.Config) error {
	out := &runFolder{
		app: a, dir: strings.ReplaceAll(r.out, "{shard}", strconv.Itoa(cfg.Shard)), overwrite: r.overwrite,
		tally: record.NewTally(model.Targets(s)),
	}
	if err := record.CheckOut(out.dir, r.overwrite); err != nil {
		return badInput(err)
	}
	clearProgress := a.showProgress(&cfg)
	meta, err := loadgen.Run(ctx, s, cfg, out)
	clearProgress()
	if out.Writer == nil {
		return loadError(err)
	}

	meta.Command = a.commandLine()
	if closeErr := out.Close(meta); closeErr != nil {
		return closeErr // it says how much was kept
	}
	summary := out.tally.Summary()
	summary.Kind, summary.Warnings = meta.Kind, slices.Concat(meta.Warnings, summary.Warnings)
	if err != nil {
		err = fmt.Errorf("%w; the records so far are in %s", err, out.dir)
	}
	printErr := reports.WriteWarnings(a.stderr, summary.Warnings[out.warned:])
	if r.json {
		return errors.Join(err, printErr, reports.WriteJSON(a.stdout, summary))
	}
	return errors.Join(err, printErr, reports.WriteSummary(a.stdout, out.dir, summary))
}

// runFolder is the sink that fills a RUN. It makes the folder only once the
// server has passed its checks, so that a wrong URL leaves nothing behind.
type runFolder struct {
	*record.Writer
	app       *app
	dir       string
	overwrite bool
	tally     *record.Tally
	warned    int // how many warnings were shown before the load
}

func (f *runFolder) Begin(meta record.Meta) (err error) {
	meta.Command = f.app.commandLine()
	if f.Writer, err = record.Create(f.dir, meta, f.overwrite); errors.Is(err, record.ErrExists) {
		return badInput(err)
	} else if err != nil {
		return err
	}
	f.warned = len(meta.Warnings)
	_ = reports.WriteWarnings(f.app.stderr, meta.Warnings) // they are in the run too
	return nil
}

func (f *runFolder) Write(r *record.Request) error {
	f.tally.Add(r)
	return f.Writer.Write(r)
}

func (r *runFlags) printWorkload(a *app, s *scenarios.Scenario, cfg loadgen.Config) error {
	w := loadgen.DryRun(s, cfg)
	if r.json {
		return reports.WriteJSON(a.stdout, w)
	}
	about, duration := "", "all at once"
	if w.Estimated {
		about = "about "
	}
	if w.Duration > 0 {
		duration = about + units.Duration(time.Duration(min(w.Duration, 1e9)*float64(time.Second)))
	}
	text := fmt.Sprintf("%s: dry run, nothing was sent\n", reports.Plain(s.Name)) +
		fmt.Sprintf("  requests       %s%s\n", about, units.Count(w.Requests)) +
		fmt.Sprintf("  prompt tokens  %s%s (longest %s)\n", about, units.Count(w.PromptTokens), units.Count(w.LongestPrompt)) +
		fmt.Sprintf("  output tokens  %s%s\n", about, units.Count(w.OutputTokens)) +
		fmt.Sprintf("  duration       %s, then the wait for replies\n", duration)
	if w.ClosedLoop {
		text += "Some sends wait for replies. These figures assume that each takes 1 s and none is retried.\n"
	}
	_, err := fmt.Fprint(a.stdout, text)
	return err
}
