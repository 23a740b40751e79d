package main

import (
	"encoding/csv"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/scenarios"
)

const summaryTable = "gpu-summaries/points.csv"

// row is one closed loop of the summary table, by the names of its columns.
type row map[string]string

func (r row) number(column string) float64 {
	x, _ := strconv.ParseFloat(r[column], 64) // fit refuses a table with a bad number
	return x
}

// lengths names the series of loads to which r belongs.
func (r row) lengths() string { return r["input_tokens"] + "/" + r["output_tokens"] }

func (r row) point() (p point) {
	p.load = r.number("concurrency")
	p.measured.TTFT.Mean, p.measured.ITL.Mean = r.number("ttft_mean_s"), r.number("itl_mean_s")
	return p
}

// scenario is the load as a user would write it down.
func (r row) scenario() (*scenarios.Scenario, error) {
	uniform := func(column string) string {
		mean, spread := r.number(column), r.number("length_spread")
		return fmt.Sprintf("{dist: uniform, min: %.0f, max: %.0f}",
			math.Round(mean*(1-spread)), math.Round(mean*(1+spread)))
	}
	return scenarios.Parse("row.yaml", fmt.Appendf(nil,
		"streams: [{arrivals: {type: closed, concurrency: %s, count: %s}, prompt_tokens: %s, output_tokens: %s}]",
		r["concurrency"], r["requests"], uniform("input_tokens"), uniform("output_tokens")))
}

// tabled is a system of which only totals are known.
type tabled struct {
	number int
	header []string
	rows   []row
}

func (t tabled) name() string { return fmt.Sprintf("Totals %d", t.number) }

// unseen holds for the third of the systems that was set aside before the method was built.
func (t tabled) unseen() bool { return t.number%3 == 2 }

func readTabled(dir string) (systems []tabled, err error) {
	file, err := os.Open(filepath.Join(dir, summaryTable))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines, err := csv.NewReader(file).ReadAll()
	if err != nil || len(lines) == 0 {
		return nil, fmt.Errorf("%s is no table: %w", summaryTable, err)
	}
	bySystem := map[int][]row{}
	for _, cells := range lines[1:] {
		r := row{}
		for i, column := range lines[0] {
			r[column] = cells[i]
		}
		bySystem[int(r.number("system"))] = append(bySystem[int(r.number("system"))], r)
	}
	for _, number := range slices.Sorted(maps.Keys(bySystem)) {
		systems = append(systems, tabled{number, lines[0], bySystem[number]})
	}
	return systems, nil
}

// score predicts every other load of each series from the rest, and then the rest from those.
func (t tabled) score(string) (scores []score, err error) {
	var halves [2][]row
	seen := map[string]int{}
	for _, r := range t.rows {
		half := seen[r.lengths()] % 2
		halves[half] = append(halves[half], r)
		seen[r.lengths()]++
	}
	for half, train := range halves {
		fitted, err := t.fit(train)
		if err != nil {
			return nil, err
		}
		for _, test := range halves[1-half] {
			one, err := t.predict(train, test, fitted)
			if err != nil {
				return nil, err
			}
			scores = append(scores, one)
		}
	}
	return scores, nil
}

func (t tabled) fit(rows []row, known ...string) (*model.Deployment, error) {
	file, err := os.CreateTemp("", "totals-*.csv")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	lines := [][]string{t.header}
	for _, r := range rows {
		cells := make([]string, len(t.header))
		for i, column := range t.header {
			cells[i] = r[column]
		}
		lines = append(lines, cells)
	}
	if err := csv.NewWriter(file).WriteAll(lines); err != nil {
		return nil, err
	}
	return fit(model.Evidence{Totals: []string{file.Name()}}, append(known, "engine="+rows[0]["engine"]))
}

func (t tabled) predict(train []row, test row, fitted *model.Deployment) (score, error) {
	var alike, all []point
	for _, r := range train {
		if all = append(all, r.point()); r.lengths() == test.lengths() {
			alike = append(alike, r.point())
		}
	}
	if len(alike) == 0 {
		alike = all
	}
	one := score{
		system: t.name(), run: test.lengths() + " x " + test["concurrency"], unseen: t.unseen(), fitted: fitted,
		measured: test.point().measured, baseline: interpolate(alike, test.point().load),
	}
	s, err := test.scenario()
	if err == nil {
		one.ours, err = model.Predict(s, fitted, model.PredictOptions{})
	}
	return one, err
}
