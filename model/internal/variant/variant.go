// Package variant makes the deployments that sweep and size compare: the given one with other values of some keys,
// the price of its GPU, and a cost for what would otherwise be free.
package variant

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/record"
)

// Maker makes the variants of one deployment.
type Maker struct {
	Given *deploy.Deployment
	// Prices are for a GPU-hour, by the name of the GPU. Others have the price of Given.
	Prices map[string]float64
	// KeepsFreeTransfer leaves a deployment that is given in PD mode as it is.
	KeepsFreeTransfer bool
}

// Variant is a deployment, and how it was made.
type Variant struct {
	*deploy.Deployment
	// Sets are all the overrides that make it of the given one.
	Sets []string
	// Assumed warns of a cost that had to be assumed.
	Assumed []record.Warning
}

// Check reports a price that is no price, or for no known GPU.
func (m Maker) Check() error {
	for _, gpu := range slices.Sorted(maps.Keys(m.Prices)) {
		if _, err := deploy.Load("", "gpu="+gpu, fmt.Sprint("price_per_gpu_hour=", m.Prices[gpu])); err != nil {
			return fmt.Errorf("--price %s: %w", gpu, err)
		}
	}
	return nil
}

// Make applies overrides. With an error that wraps [deploy.ErrDoesNotFit], the variant still shows its shape.
func (m Maker) Make(sets ...string) (v Variant, err error) {
	if v.Deployment, err = m.Given.With(sets...); v.Deployment == nil {
		return v, err
	}
	v.Sets = slices.Clone(sets)
	if price, known := m.Prices[v.GPU]; known {
		v.Sets = append(v.Sets, fmt.Sprint("price_per_gpu_hour=", price))
	}
	if transfer := m.transfer(v.Deployment); transfer != nil {
		v.Sets = append(v.Sets, transfer...)
		v.Assumed = append(v.Assumed, warn.TransferAssumed.Newf("the cost of moving KV from prefill to decode is not "+
			"known, and is taken to be %s: fit a PD cluster, or set those keys", strings.Join(transfer, " and ")))
	}
	if len(v.Sets) > len(sets) {
		v.Deployment, err = m.Given.With(v.Sets...)
	}
	return v, err
}

// The transfer of KV that is assumed. It is a judgement, on the slow side: a handshake, and 100 Gb/s for each GPU.
const (
	usualTransfer   = "20ms"
	usualLinkBytes  = 12.5e9
	usualTokenBytes = 80e3 // on one GPU
)

// transfer gives d a cost for moving KV, if that would be free. A fit of a PD cluster has it in its other costs.
func (m Maker) transfer(d *deploy.Deployment) []string {
	stated := d.Given("transfer.latency") || d.Given("transfer.tokens_per_s") ||
		d.Transfer.Latency > 0 || d.Transfer.TokensPerS > 0
	kept := m.Given.Mode == deploy.PD && (m.KeepsFreeTransfer || m.Given.Fit.Quality != "")
	if d.Mode != deploy.PD || stated || kept {
		return nil
	}
	bytes := float64(usualTokenBytes)
	if size, err := d.KVSize(); err == nil {
		bytes = size.Bytes + size.ExtraBytes
	}
	const grain = 1000
	rate := grain * math.Ceil(usualLinkBytes/bytes/grain)
	return []string{"transfer.latency=" + usualTransfer, fmt.Sprintf("transfer.tokens_per_s=%.0f", rate)}
}

// Unscaled says why the costs of d are still those of other hardware, and what would mend that. It is empty if they
// are its own, or an estimate.
func (m Maker) Unscaled(d *deploy.Deployment) string {
	was := m.Given
	reshaped := max(d.TP, 1) != max(was.TP, 1) || cmp.Or(d.Decode.TP, d.TP) != cmp.Or(was.Decode.TP, d.TP)
	switch {
	case max(d.PP, 1) != max(was.PP, 1):
		return "pp changes no cost: fit a deployment for each number of stages"
	case d.GPU != was.GPU && was.GPU == "":
		return "gpu changes no cost, as the deployment does not say which was measured: add --set gpu=NAME"
	case reshaped && was.TP == 0:
		return "tp changes no cost, as the deployment does not say which was measured: add --set tp=N"
	}
	return ""
}

// UnknownWeights is why a variant that [deploy.Deployment.MayNotFit] is not advised.
const UnknownWeights = "it has less GPU memory than the server that was measured, and the size of the weights is " +
	"unknown: set model or weights_gb"

// Unpriced warns if fleets on several kinds of GPU are compared without a price for each.
func (m Maker) Unpriced(fleets []*deploy.Deployment) []record.Warning {
	var lacking []string
	several := false
	for _, d := range fleets {
		several = several || d.GPU != m.Given.GPU
		_, listed := m.Prices[d.GPU]
		ownPrice := d.PricePerGPUHour > 0 && (d.GPU == m.Given.GPU || d.PricePerGPUHour != m.Given.PricePerGPUHour)
		if flag := "--price " + d.GPU + "=PRICE"; !listed && !ownPrice && !slices.Contains(lacking, flag) {
			lacking = append(lacking, flag)
		}
	}
	if !several || lacking == nil {
		return nil
	}
	return []record.Warning{warn.PriceAssumed.Newf(
		"GPUs of different kinds are compared as if they cost the same: add %s", strings.Join(lacking, " "))}
}

// Costs returns what to rank fleets by: their cost for an hour if all have a price, and otherwise their GPUs.
func Costs(fleets []*deploy.Deployment) func(*deploy.Deployment) float64 {
	if slices.ContainsFunc(fleets, func(d *deploy.Deployment) bool { return d.PricePerGPUHour == 0 }) {
		return func(d *deploy.Deployment) float64 { return float64(d.GPUs()) }
	}
	return (*deploy.Deployment).CostPerHour
}

// Money is nil for a fleet with no price. It is rounded, so that a product of round figures prints as one.
func Money(d *deploy.Deployment, amount float64) *float64 {
	const grain = 1e9
	if d.PricePerGPUHour == 0 {
		return nil
	}
	return new(math.Round(amount*grain) / grain)
}
