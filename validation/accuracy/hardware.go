package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/record"
)

// hardwareSubjects has one for each system, which is estimated on every other that differs in its GPU alone, or has
// twice or half its TP.
func hardwareSubjects(systems []tabled, fits string) (subjects []subject) {
	for _, from := range systems {
		others := slices.DeleteFunc(slices.Clone(systems), func(to tabled) bool { return from.moveTo(to) == "" })
		if len(others) == 0 {
			continue
		}
		subjects = append(subjects, subject{"Hardware " + from.rows[0]["model"], false, func(string) ([]score, error) {
			return from.scoreEstimates(others, fits)
		}})
	}
	return subjects
}

// moveTo names what differs, if that is one step. Expert parallelism is no key of ours, so it must stay, or follow TP.
func (t tabled) moveTo(other tabled) string {
	a, b := t.rows[0], other.rows[0]
	same := func(columns ...string) bool {
		return !slices.ContainsFunc(columns, func(column string) bool { return a[column] != b[column] })
	}
	// In rows with more than a machine's GPUs, tp counts those of several servers or sides.
	const machine = 8
	switch ratio := a.number("tp") / b.number("tp"); {
	case !same("model", "engine", "precision") || max(a.number("tp"), b.number("tp")) > machine:
		return ""
	case !same("gpu") && same("tp", "ep"):
		return "Another GPU"
	case same("gpu") && (ratio == 2 || ratio == 0.5) && (same("ep") || a["ep"] == a["tp"] && b["ep"] == b["tp"]):
		return "Twice or half the TP"
	}
	return ""
}

func (t tabled) hardware() []string {
	return []string{"gpu=" + t.rows[0]["gpu"], "tp=" + t.rows[0]["tp"]}
}

// fitWhole fits all the rows, and keeps the result in a folder if one is given.
func (t tabled) fitWhole(folder string) (*model.Deployment, error) {
	path := filepath.Join(folder, fmt.Sprint(t.number, ".yaml"))
	d, err := model.LoadDeployment(path)
	if folder == "" || err != nil {
		if d, err = t.fit(t.rows, t.hardware()...); err == nil && folder != "" {
			err = os.WriteFile(path, d.YAML(path), 0o666)
		}
	}
	if err != nil {
		return nil, err
	}
	var known []string
	if name := t.rows[0]["model"] + "-" + t.rows[0]["precision"]; deploy.IsPreset(name) {
		known = append(known, "model="+name)
	}
	return d.With(known...)
}

func (t tabled) scoreEstimates(others []tabled, fits string) (scores []score, err error) {
	fitted, err := t.fitWhole(fits)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		estimated, err := fitted.With(other.hardware()...)
		if err != nil {
			return nil, errors.Join(err, fmt.Errorf("estimating %s", other.name()))
		}
		for _, test := range other.rows {
			i := slices.IndexFunc(t.rows, func(r row) bool {
				return r.lengths() == test.lengths() && r["concurrency"] == test["concurrency"]
			})
			if i < 0 {
				continue // the baseline needs the same load
			}
			one := score{
				system: t.moveTo(other), fitted: estimated, measured: test.point().measured,
				run:      test["model"],
				baseline: bySpecSheet(t.rows[i], test),
			}
			s, err := test.scenario()
			if err == nil {
				one.ours, err = model.Predict(s, estimated, model.PredictOptions{Replications: 19})
			}
			if err != nil {
				return nil, err
			}
			scores = append(scores, one)
		}
	}
	return scores, nil
}

// specSheets hold dense bf16 TFLOPS and TB/s.
var specSheets = map[string][2]float64{
	"h100-sxm": {989, 3.35}, "h200-sxm": {989, 4.8}, "b200-sxm": {2250, 7.7}, "b300-sxm": {2250, 7.75},
}

// bySpecSheet scales what was measured at the same load by the root of the ratio of compute, or of bandwidth.
func bySpecSheet(from, to row) record.Summary {
	root := func(i int) float64 {
		return math.Sqrt(specSheets[from["gpu"]][i] * from.number("tp") / specSheets[to["gpu"]][i] / to.number("tp"))
	}
	scaled := from.point().measured
	scaled.TTFT.Mean, scaled.ITL.Mean = scaled.TTFT.Mean*root(0), scaled.ITL.Mean*root(1)
	return scaled
}

func hardwareTables(scores []score) string {
	rows := slices.Concat([]group{{"**All**", scores}}, groupBy(scores, bySystem),
		groupBy(scores, func(s score) string { return s.run }))
	held := 0
	for _, s := range scores {
		if bounds := s.ours.Interval.ITLMean; bounds[0] <= s.measured.ITL.Mean && s.measured.ITL.Mean <= bounds[1] {
			held++
		}
	}
	return medianTable(rows, totalsColumns) +
		fmt.Sprintf("\nThe interval for ITL holds %d of all %d.\n", held, len(scores))
}
