package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/observe"
	"github.com/spillway-llm/spillway/reports"
	"github.com/spillway-llm/spillway/scenarios"
)

// observedHeader starts the files that observe writes.
const observedHeader = "# Written by spillway observe (checksum "

// The files that observe writes.
const (
	deploymentFile = "deployment.yaml"
	trafficFile    = "traffic.yaml"
	reportFile     = "report.html"
)

type observeFlags struct {
	inputFlags
	sourceFlags
	out             string
	overwrite, json bool
}

func newObserveCommand(a *app) *cobra.Command {
	var f observeFlags
	cmd := &cobra.Command{
		Use:   "observe SOURCE... --out DIR",
		Short: "Estimate a deployment and its traffic from production, with no load test",
		Long: `Write DIR/deployment.yaml and DIR/traffic.yaml from what production recorded, and check
them against it in DIR/report.html. It only reads, and sends no prompt.

A SOURCE is the URL of a Prometheus, or of a server or router to watch; or a request log, a RUN
or a saved OpenMetrics file. Keys from --deployment, --launch and --set are kept. Given an
earlier fitted deployment, it fits the costs again and says what has changed.`,
		Example: `  spillway observe http://prometheus:9090 --from 24h --out prod
  spillway observe http://127.0.0.1:30000 --for 10m --out prod
  spillway observe litellm.jsonl --match model=llama --set engine=vllm --out prod
  spillway observe http://prometheus:9090 --deployment last-week/deployment.yaml --out prod`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.observe(cmd.Context(), args, &f)
		},
	}
	f.sourceFlags.declare(cmd)
	f.inputFlags.declare(cmd, "with the keys that are known, or an earlier one to compare with")
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "`DIR` to write the files in")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace files in --out that were written or edited by hand")
	flags.BoolVar(&f.json, "json", false, "print one JSON document")
	return cmd
}

func (a *app) observe(ctx context.Context, args []string, f *observeFlags) error {
	if err := f.checkOut(); err != nil {
		return badInput(err)
	}
	opts, err := f.options(ctx)
	if err != nil {
		return badInput(err)
	}
	line := a.progress()
	defer line.Done()
	sources, err := f.read(ctx, args, func(doing string) { line.Update("%s", doing) })
	if err != nil {
		return err
	}
	o, err := sources.Observe(ctx, opts)
	if err != nil {
		return badInput(err)
	}
	line.Done()

	out := a.newResult()
	deployment, traffic, report := f.path(deploymentFile), f.path(trafficFile), f.path(reportFile)
	out.writeFile(deployment, literal(signed(o.DeploymentYAML(deployment))))
	out.writeFile(traffic, literal(signed(o.TrafficYAML())))
	out.writePage(ctx, report, reports.Page{Title: "Production, as observed", Observation: o, Deployment: o.Deployment})
	if f.json {
		out.printJSON(o)
		return out.publish(ctx)
	}
	out.print(func(w io.Writer) error { return reports.WriteObservation(w, o) })
	next := []string{"spillway", "plan", traffic, "--deployment", deployment, "--set", "slo.ttft_p99=5s"}
	out.printf("\nWrote %s, %s and %s. Next, with your own target:\n  %s\n",
		reports.Plain(deployment), reports.Plain(traffic), reports.Plain(report), reports.Plain(units.ShellWords(next)))
	out.warn(o.Warnings)
	return out.publish(ctx)
}

func (f *observeFlags) path(name string) string { return filepath.Join(f.out, name) }

// signed puts a header before a file that marks it as ours, and shows whether it has been edited since.
func signed(content []byte) []byte {
	return fmt.Appendf(nil, "%s%08x).\n%s", observedHeader, crc32.ChecksumIEEE(content), content)
}

// checkOut keeps what somebody wrote or edited, such as the targets in a scenario, from being lost.
func (f *observeFlags) checkOut() error {
	if f.out == "" {
		return errors.New("give --out DIR, the folder to write deployment.yaml and traffic.yaml in")
	}
	if info, err := os.Stat(f.out); err == nil && !info.IsDir() {
		return fmt.Errorf("--out %s is a file: give a folder", f.out)
	}
	for _, name := range []string{deploymentFile, trafficFile} {
		old, _ := os.ReadFile(f.path(name))
		_, content, _ := bytes.Cut(old, []byte("\n"))
		if len(old) > 0 && !f.overwrite && !bytes.Equal(old, signed(content)) {
			return fmt.Errorf("%s was written or edited by hand: choose another --out, or add --overwrite",
				f.path(name))
		}
	}
	return nil
}

// options reads what is known, and the scenario that an earlier observe left beside its deployment.
func (f *observeFlags) options(ctx context.Context) (opts observe.Options, err error) {
	if opts.Known, err = f.loadDeployment(f.sets); err != nil {
		return opts, err
	}
	commands, _ := launchCommands(f.launch) // loading has checked both
	launched, _ := deploy.FromLaunch(opts.Known.EngineVersion, commands...)
	for _, set := range slices.Concat(launched, f.sets) {
		key, _, _ := strings.Cut(set, "=")
		opts.Keep = append(opts.Keep, strings.ToLower(strings.TrimSpace(key)))
	}
	earlier := filepath.Join(filepath.Dir(f.deployment), trafficFile)
	if old, _ := os.ReadFile(earlier); f.deployment != "" && bytes.HasPrefix(old, []byte(observedHeader)) {
		opts.EarlierTraffic, err = scenarios.LoadContext(ctx, earlier)
	}
	return opts, err
}
