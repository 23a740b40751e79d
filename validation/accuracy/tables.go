package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/model/record"
)

// column is one kind of error, in percent or points.
type column struct {
	name  string
	error func(score) float64
}

func relative(name string, predicted func(score) record.Summary) []column {
	return []column{
		{name + " mean", func(s score) float64 { return 100 * (predicted(s).TTFT.Mean/s.measured.TTFT.Mean - 1) }},
		{name + " p99", func(s score) float64 { return 100 * (predicted(s).TTFT.P99/s.measured.TTFT.P99 - 1) }},
	}
}

func rejected(name string, predicted func(score) record.Summary) []column {
	return []column{{name + " rejected", func(s score) float64 { return 100 * (predicted(s).RejectedRate - s.measured.RejectedRate) }}}
}

func ours(s score) record.Summary      { return s.ours.Summary }
func blind(s score) record.Summary     { return s.blind }
func baseline(s score) record.Summary  { return s.oneRate }
func undrifted(s score) record.Summary { return s.undrifted }

func gpuTable(scores []score) string {
	return table(scores, slices.Concat(relative("Spillway", ours), relative("No settings", blind), relative("One rate", baseline)))
}

func rigTable(scores []score) string {
	return table(scores, slices.Concat(relative("Spillway", ours), rejected("Spillway", ours),
		relative("At its speed", undrifted), rejected("At its speed", undrifted), relative("One rate", baseline)))
}

func table(scores []score, columns []column) string {
	var b strings.Builder
	b.WriteString("| System | Held-out run | Measured mean / p99 / rejected |")
	for _, c := range columns {
		fmt.Fprintf(&b, " %s |", c.name)
	}
	fmt.Fprintf(&b, " p99 in interval |\n|---|---|---|%s---|\n", strings.Repeat("--:|", len(columns)))
	sizes, covered := make([][]float64, len(columns)), 0
	for _, s := range scores {
		m := s.measured
		fmt.Fprintf(&b, "| %s | %s | %.3g s / %.3g s / %.0f%% |", s.system, s.run, m.TTFT.Mean, m.TTFT.P99, 100*m.RejectedRate)
		for i, c := range columns {
			fmt.Fprintf(&b, " %+.1f |", c.error(s))
			sizes[i] = append(sizes[i], math.Abs(c.error(s)))
		}
		if bounds := s.ours.Interval.TTFTP99; bounds[0] <= m.TTFT.P99 && m.TTFT.P99 <= bounds[1] {
			covered++
			b.WriteString(" yes |\n")
		} else {
			b.WriteString(" no |\n")
		}
	}
	b.WriteString("| **Median size** | | |")
	for _, v := range sizes {
		slices.Sort(v)
		fmt.Fprintf(&b, " **%.1f** |", (v[(len(v)-1)/2]+v[len(v)/2])/2)
	}
	fmt.Fprintf(&b, " **%d of %d** |\n", covered, len(scores))
	return b.String()
}
