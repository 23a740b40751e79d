package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/cmd/spillway/internal/rollout"
	"github.com/spillway-llm/spillway/internal/history"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/fleet"
	"github.com/spillway-llm/spillway/reports"
)

type sizeFlags struct {
	inputFlags
	vary, prices, matches []string
	survive               int
	autoscale, json       bool
	html, keda            string
	scaled                rollout.Scaled
}

func newSizeCommand(a *app) *cobra.Command {
	var f sizeFlags
	cmd := &cobra.Command{
		Use:   "size SCENARIO --deployment DEPLOYMENT",
		Short: "Find the cheapest fleet that meets the SLO, and when to scale it",
		Long: `Search replicas, colocated against PD, routing, the host cache and separate pools
for the cheapest fleet that meets the SLO on nine draws in ten, and print its
flags. Another gpu or tp is an estimate from the one that was measured.

With --autoscale, replay the scenario under Kubernetes' rules, and choose the
signal and the threshold to scale on. An SLO that no fleet can meet is explained,
and the exit code is still 0.`,
		Example: `  spillway size examples/agents.yaml --deployment examples/colocated.yaml --set growth=5 --survive 1
  spillway size examples/day.yaml --deployment examples/fleet.yaml --vary tp=2,4 \
    --vary gpu=h100-sxm,h200-sxm --price h200-sxm=3.2
  spillway size examples/day.yaml --deployment examples/fleet.yaml --keda scaler.yaml \
    --target llm --match model_name=qwen`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeScenario,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.size(cmd.Context(), args[0], f)
		},
	}
	f.declare(cmd, "of one server, as it was measured")
	addPriceFlag(cmd, &f.prices)
	flags := cmd.Flags()
	flags.IntVar(&f.survive, "survive", 0, "keep the SLO when `N` replicas are lost at the peak")
	flags.StringArrayVar(&f.vary, "vary", nil, "also try these values of a key, as `KEY=A,B` (repeatable)")
	flags.BoolVar(&f.autoscale, "autoscale", false, "also choose an autoscaler")
	flags.StringVar(&f.keda, "keda", "", "write that as a KEDA ScaledObject to `FILE`")
	flags.StringVar(&f.scaled.Target, "target", rollout.DefaultTarget, "the `NAME` of the Deployment that it scales")
	flags.StringVar(&f.scaled.Prometheus, "prometheus", rollout.DefaultPrometheus,
		"the `URL` at which KEDA finds Prometheus")
	flags.StringArrayVar(&f.matches, "match", nil, "scale on the series with this `LABEL=VALUE` alone (repeatable)")
	flags.StringVar(&f.html, "html", "", "also write a report to `FILE`")
	flags.BoolVar(&f.json, "json", false, "print one JSON document")
	return cmd
}

func (a *app) size(ctx context.Context, scenario string, f sizeFlags) error {
	options, err := f.options()
	if err != nil {
		return badInput(err)
	}
	s, d, err := f.load(ctx, scenario)
	if err != nil {
		return err
	}
	progress := a.progress()
	options.Progress = func(step string) { progress.Update("size: %s", step) }
	sizing, err := fleet.Size(ctx, s, d, options)
	progress.Done()
	if err != nil {
		return badInput(err)
	}

	out := a.newResult()
	if f.json {
		out.printJSON(sizing)
	} else {
		out.print(rendered(reports.WriteSizing, sizing))
		out.warn(sizing.Warnings)
	}
	switch {
	case f.keda == "":
	case sizing.Autoscaler == nil:
		out.notef("There is no fleet to scale, so %s was not written.\n", reports.Plain(f.keda))
	default:
		out.writeFile(f.keda, literal(f.scaled.Object(sizing, len(options.Match) > 0)))
	}
	out.writePage(ctx, f.html, reports.Page{Title: "Fleet for " + s.Name, Scenario: s, Deployment: d, Sizing: sizing})
	return out.publish(ctx)
}

func (f sizeFlags) options() (o fleet.Options, err error) {
	o = fleet.Options{Survive: f.survive, Autoscale: f.autoscale || f.keda != ""}
	var axesErr, pricesErr, matchErr error
	o.Vary, axesErr = parseAxes(f.vary)
	o.Prices, pricesErr = parsePrices(f.prices)
	o.Match, matchErr = history.ParseMatch(f.matches)
	if model, chosen := o.Match["model"]; chosen { // as observe takes it
		delete(o.Match, "model")
		o.Match["model_name"] = model
	}
	return o, errors.Join(axesErr, pricesErr, matchErr, f.scaled.Check())
}

func addPriceFlag(cmd *cobra.Command, prices *[]string) {
	cmd.Flags().StringArrayVar(prices, "price", nil,
		"the price of an hour on another kind of GPU, as `GPU=PRICE` (repeatable)")
}

func parsePrices(values []string) (map[string]float64, error) {
	prices := map[string]float64{}
	for _, value := range values {
		gpu, number, _ := strings.Cut(value, "=")
		price, err := units.ParseNumber(strings.TrimSpace(number))
		if err != nil || price <= 0 {
			return nil, fmt.Errorf("--price %s: write a GPU and a plain number above 0, such as h200-sxm=3.2",
				units.Quote(value))
		}
		prices[strings.ToLower(strings.TrimSpace(gpu))] = price
	}
	return prices, nil
}
