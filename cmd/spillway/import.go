package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/model/record/importer"
	"github.com/spillway-llm/spillway/reports"
)

func newImportCommand(a *app) *cobra.Command {
	var out runOutput
	var opts importer.Options
	var prefix string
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

Warnings say what had to be assumed, and what the file cannot show.`,
		Example: `  spillway import requests.csv --out runs/monday
  spillway import requests.csv --concurrency 16 --shared-prefix 1k --out runs/c16
  spillway import benchmarks.json --benchmark 2 --out runs/level2`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("concurrency") && opts.Concurrency < 1 {
				return badInput(errors.New("--concurrency must be at least 1; leave it out for an open loop"))
			}
			if prefix != "" {
				if opts.SharedPrefixTokens, err = units.ParseCount(prefix); err != nil {
					return badInput(fmt.Errorf("--shared-prefix: %w", err))
				}
			}
			if err := out.check(); err != nil {
				return err
			}
			run, err := importer.Read(args[0], opts)
			if err != nil {
				return badInput(err)
			}
			run.Command = a.commandLine()
			return out.save(a, run, record.Targets{})
		},
	}
	out.addFlags(cmd)
	cmd.Flags().StringVar(&opts.Benchmark, "benchmark", "", "take one of several benchmarks in the file, by `NAME` or by number from 0")
	cmd.Flags().IntVar(&opts.Concurrency, "concurrency", 0, "the requests came from a closed loop of `N` clients")
	cmd.Flags().StringVar(&prefix, "shared-prefix", "", "all prompts began with the same `TOKENS`, which their lengths include")
	return cmd
}

// runOutput is where import and merge put their RUN, and how they show it.
type runOutput struct {
	dir             string
	overwrite, json bool
}

func (o *runOutput) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.dir, "out", "", "the `RUN` folder to write")
	cmd.Flags().BoolVar(&o.overwrite, "overwrite", false, "replace the RUN if there is one")
	cmd.Flags().BoolVar(&o.json, "json", false, "print the summary as JSON")
	_ = cmd.MarkFlagRequired("out") // fails only for an unknown flag
}

func (o *runOutput) check() error { return badInput(record.CheckOut(o.dir, o.overwrite)) }

func (o *runOutput) save(a *app, run *record.Run, targets record.Targets) error {
	if err := run.Save(o.dir, o.overwrite); err != nil {
		return err
	}
	summary := run.Summary(targets)
	if o.json {
		return reports.WriteJSON(a.stdout, summary)
	}
	if err := reports.WriteSummary(a.stdout, run.Name, summary); err != nil {
		return err
	}
	if err := reports.WriteWarnings(a.stderr, summary.Warnings); err != nil {
		return err
	}
	_, err := fmt.Fprintf(a.stderr, "Wrote %s\n", reports.Plain(o.dir))
	return err
}
