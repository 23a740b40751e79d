package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// ErrDoesNotFit is wrapped by the error for a gpu or a tp whose memory cannot hold the model.
var ErrDoesNotFit = errors.New("the model does not fit")

// hardware is what one side of a deployment runs on.
type hardware struct {
	gpu  string
	side side
}

func (h hardware) String() string {
	var parts []string
	if h.gpu != "" {
		parts = append(parts, h.gpu)
	}
	if h.side.tp > 0 {
		parts = append(parts, fmt.Sprintf("tp %d", h.side.tp))
	}
	return strings.Join(parts, " with ")
}

// change is a move from one hardware to another. What the first does not state is taken to stay as it was, so that
// an override can still say what a server has.
type change struct{ from, to hardware }

func changeOf(from, to hardware) change {
	from.gpu, from.side.tp = cmp.Or(from.gpu, to.gpu), cmp.Or(from.side.tp, to.side.tp)
	to.gpu, to.side.tp = cmp.Or(to.gpu, from.gpu), cmp.Or(to.side.tp, from.side.tp)
	return change{from, to}
}

func (c change) moves() bool { return c.from.gpu != c.to.gpu || c.from.side.tp != c.to.side.tp }

// gpus is how many times as many share each layer.
func (c change) gpus() float64 {
	return float64(max(c.to.side.tp, 1)) / float64(max(c.from.side.tp, 1))
}

// ratio is how many times as much of something each GPU has.
func (c change) ratio(of func(gpu) float64) float64 {
	from, known := findGPU(c.from.gpu)
	to, _ := findGPU(c.to.gpu)
	if !known {
		return 1
	}
	return of(to) / of(from)
}

// decodingSide is the side that runs the decode steps, in either mode.
func (d *Deployment) decodingSide() side {
	if d.Mode == PD {
		return d.decodeSide()
	}
	return d.prefillSide()
}

// estimateFrom changes the costs and the pools of d, which were those of was, to suit its own gpu and tp. It leaves
// the keys that are stated for the new hardware.
func (d *Deployment) estimateFrom(was *Deployment, stated map[string]bool) error {
	prefill := changeOf(hardware{was.GPU, was.prefillSide()}, hardware{d.GPU, d.prefillSide()})
	decode := changeOf(hardware{was.GPU, was.decodingSide()}, hardware{d.GPU, d.decodingSide()})
	// With no costs, or those of another model, the overrides only describe a server.
	unmeasured := was.Prefill.TokensPerS == 0 || was.Model != "" && !sameModel(was.Model, d.Model)
	if unmeasured || !prefill.moves() && !decode.moves() {
		return nil
	}
	// The overrides may tell of the model, which the measured server had too.
	measured := was.Clone()
	measured.Model, measured.dir, measured.WeightsGB = d.Model, d.dir, d.WeightsGB
	measured.GPU, measured.TP = prefill.from.gpu, prefill.from.side.tp
	e := estimate{d: d, measured: measured, stated: stated}
	e.weights, e.precision = measured.weighed()
	e.scaleCosts(prefill, decode)
	if err := e.resizePools(prefill, decode); err != nil {
		return err
	}
	if len(e.changed) > 0 {
		d.Fit.EstimatedFrom = cmp.Or(d.Fit.EstimatedFrom, prefill.from.String())
	}
	return nil
}

func sameModel(a, b string) bool {
	first, known := findPreset(a)
	second, _ := findPreset(b)
	return a == b || known && first.weights == second.weights
}

// estimate is the work of estimateFrom.
type estimate struct {
	d, measured *Deployment
	weights     float64 // bytes; 0 if unknown
	precision   precision
	stated      map[string]bool
	changed     []string
}

// sets reports whether a key is the estimate's to set, and notes that it does.
func (e *estimate) sets(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	if _, named := e.stated[key]; named || e.stated[section] {
		return false
	}
	e.changed = append(e.changed, key)
	return true
}

func (e *estimate) scaleTime(key string, t *time.Duration, factor float64) {
	if *t > 0 && factor != 1 && e.sets(key) {
		*t = time.Duration(threeFigures(float64(*t) * factor))
	}
}

func (e *estimate) scaleNumber(key string, n *float64, factor float64) {
	if *n > 0 && factor != 1 && e.sets(key) {
		*n = threeFigures(*n * factor)
	}
}

func threeFigures(v float64) float64 {
	unit := math.Pow10(int(math.Floor(math.Log10(v))) - 2)
	if unit < 1 {
		return math.Round(v/unit) / math.Round(1/unit)
	}
	return math.Round(v/unit) * unit
}

func (d *Deployment) estimateWarnings() []record.Warning {
	if d.Fit.EstimatedFrom == "" {
		return nil
	}
	now := hardware{d.GPU, d.prefillSide()}.String()
	if decode := d.decodingSide().tp; decode != d.TP {
		now += fmt.Sprintf(", and %d for decode,", decode)
	}
	return []record.Warning{warn.EstimatedHardware.Newf(
		"the costs on %s are an estimate from those on %s, and may be off by %s. To measure them, start one such "+
			"server and run: %s", now, d.Fit.EstimatedFrom,
		units.Share(math.Expm1(z90*max(d.Fit.PrefillEstimateError, d.Fit.DecodeEstimateError))), d.MeasuringCommand())}
}

// z90 is the standard deviations either side of a 90% interval.
const z90 = 1.645

// MeasuringCommand is the command that would fit a server on the hardware of d.
func (d *Deployment) MeasuringCommand() string {
	words := []string{"spillway", "fit", "--url", "URL", "--out", "measured.yaml"}
	if d.GPU != "" {
		words = append(words, "--set", "gpu="+d.GPU)
	}
	if d.TP > 0 {
		words = append(words, "--set", fmt.Sprintf("tp=%d", d.TP))
	}
	return strings.Join(words, " ")
}
