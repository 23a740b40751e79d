package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/record/importer"
	"github.com/spillway-llm/spillway/reports"
)

type importFlags struct {
	runOutput
	benchmark, sharedPrefix string
	concurrency             int
}

func newImportCommand(a *app) *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import FILE --out RUN",
		Short: "Make a RUN from a request table or another load tester's results",
		Long: `Import makes a RUN, which fit, predict, gate and report all read, from results
that were measured elsewhere. It detects the format:

  a CSV with arrival_s,input_tokens,output_tokens,ttft_s,e2e_s,status
  vllm bench serve        saved with --save-result --save-detailed
  sglang bench_serving    saved with --output-details; server_traffic in SGLang 1.0
  AIPerf                  profile_export.jsonl
  GuideLLM                benchmarks.json
  inference-perf          per_request_lifecycle_metrics.json
  LLMServingSim           requests.jsonl
  genai-bench             the JSON of one scenario and concurrency
  LLMPerf                 *_individual_responses.json

Warnings say what had to be assumed, and what the file cannot show.`,
		Example: `  spillway import requests.csv --out runs/monday
  spillway import requests.csv --concurrency 16 --shared-prefix 1k --out runs/c16
  spillway import benchmarks.json --benchmark 2 --out runs/level2`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("concurrency") && f.concurrency < 1 {
				return badInput(errors.New("--concurrency must be at least 1; leave it out for an open loop"))
			}
			return a.importFile(cmd.Context(), args[0], f)
		},
	}
	f.declare(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.benchmark, "benchmark", "",
		"take one of several benchmarks in the file, by `NAME` or by number from 0")
	flags.IntVar(&f.concurrency, "concurrency", 0, "the requests came from a closed loop of `N` clients")
	flags.StringVar(&f.sharedPrefix, "shared-prefix", "",
		"all prompts began with the same `TOKENS`, which their lengths include")
	return cmd
}

func (a *app) importFile(ctx context.Context, path string, f importFlags) error {
	options := importer.Options{Benchmark: f.benchmark, Concurrency: f.concurrency, Packed: true}
	defer keepHeapTight()()
	if f.sharedPrefix != "" {
		var err error
		if options.SharedPrefixTokens, err = units.ParseCount(f.sharedPrefix); err != nil {
			return badInput(fmt.Errorf("--shared-prefix: %w", err))
		}
	}
	if err := f.check(); err != nil {
		return err
	}
	run, err := importer.ReadContext(ctx, path, options)
	if err != nil {
		return badInput(err)
	}
	run.Command = a.commandLine()
	return a.publishRun(ctx, run, record.Targets{}, f.runOutput)
}

// runOutput is where import and merge put their RUN, and how they show it.
type runOutput struct {
	dir             string
	overwrite, json bool
}

func (o *runOutput) declare(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.dir, "out", "", "the `RUN` folder to write")
	cmd.Flags().BoolVar(&o.overwrite, "overwrite", false, "replace the RUN if there is one")
	cmd.Flags().BoolVar(&o.json, "json", false, "print the summary as JSON")
	_ = cmd.MarkFlagRequired("out") // fails only for an unknown flag
}

// check refuses a folder that is taken, before the work is done.
func (o *runOutput) check() error { return badInput(record.CheckOut(o.dir, o.overwrite)) }

// publishRun saves a run and prints its summary.
func (a *app) publishRun(ctx context.Context, run *record.Run, targets record.Targets, o runOutput) error {
	summary, err := run.SummaryContext(ctx, targets)
	if err != nil {
		return err
	}
	out := a.newResult()
	out.saveRun(run, o.dir, o.overwrite)
	if o.json {
		out.printJSON(summary)
	} else {
		out.print(summaryText(run.Name, summary))
		out.warn(summary.Warnings)
		out.notef("Wrote %s\n", reports.Plain(o.dir))
	}
	return out.publish(ctx)
}
