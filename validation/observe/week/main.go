// Command week loads a day of a large fleet's metrics into a Prometheus's data folder, for timing observe.
// The requests are simulated, and every replica has the same. Afternoons are busier.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-llm/spillway/internal/history/scrapetest"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/scenarios"
)

const (
	replicas    = 100
	block       = 2 * time.Hour // promtool reads its whole input again for each, so each is a file
	blocksInDay = 12
	every       = 30 * time.Second // as the Prometheus Operator scrapes
)

func main() {
	day := flag.Int("day", 0, "which day to load, from 0")
	data := flag.String("data", "", "the data folder")
	flag.Parse()
	scrapetest.Every = every
	quiet, quietErr := simulate(1)
	busy, busyErr := simulate(3)
	if err := errors.Join(quietErr, busyErr); err != nil {
		log.Fatal(err)
	}
	earlier := make([]float64, len(quiet)) // what each counter had reached
	for i := range (*day + 1) * blocksInDay {
		series := quiet
		if hour := i % blocksInDay * 2; 12 <= hour && hour < 16 {
			series = busy
		}
		if i >= *day*blocksInDay {
			if err := load(*data, series, earlier, scrapetest.Start.Add(time.Duration(i)*block)); err != nil {
				log.Fatal(err)
			}
		}
		for j, s := range series {
			if !strings.HasSuffix(s.Name, "_reqs") {
				earlier[j] += s.Values[len(s.Values)-1]
			}
		}
	}
}

// simulate returns one replica's series over a block, at so many requests a second.
func simulate(rate int) ([]scrapetest.Series, error) {
	s, scenarioErr := scenarios.Parse("week", fmt.Appendf(nil, "streams: [{arrivals: {rate: %d, duration: %v}, "+
		"prompt_tokens: {dist: lognormal, median: 1100, sigma: 0.6}, output_tokens: 60}]", rate, block))
	d, deploymentErr := model.LoadDeployment("", "engine=sglang", "prefill.tokens_per_s=10k", "decode.step=20ms")
	if err := errors.Join(scenarioErr, deploymentErr); err != nil {
		return nil, err
	}
	p, err := model.Predict(s, d, model.PredictOptions{Replications: 1, Keep: true})
	if err != nil {
		return nil, err
	}
	return scrapetest.SGLang.Scrape(p.Run.Requests, `model_name="m"`), nil
}

func load(data string, series []scrapetest.Series, earlier []float64, start time.Time) error {
	file, err := os.Create(filepath.Clean(data) + ".om")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	w := bufio.NewWriter(file)
	for j, s := range series {
		var samples []string
		for k, value := range s.Values[:block/every] {
			at := start.Add(time.Duration(k) * every).Unix()
			samples = append(samples, fmt.Sprintf(" %s %d\n", strconv.FormatFloat(earlier[j]+value, 'f', -1, 64), at))
		}
		for replica := range replicas {
			name := fmt.Sprintf(`%s{%s,instance="pod-%d"}`, s.Name, s.Labels, replica)
			_, _ = w.WriteString(name + strings.Join(samples, name)) // Flush reports it
		}
	}
	_, _ = w.WriteString("# EOF\n")
	if err := errors.Join(w.Flush(), file.Close()); err != nil {
		return err
	}
	promtool := exec.Command("promtool", "tsdb", "create-blocks-from", "openmetrics", "--quiet", file.Name(), data)
	promtool.Stderr = os.Stderr
	return promtool.Run()
}
