// Command accuracy scores the model on real runs that its fit never saw, and rewrites
// the tables in docs/accuracy.md.
//
// Read systems.go for the runs and score.go for how each is held out and predicted;
// totals.go does both for the summary table, and hardware.go for another GPU or TP.
// interpolate.go and comparisons.go hold the
// predictions that ours stands beside, and tables.go the output.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

type options struct {
	data, rig, doc, keep string
	sections             string
	only                 *regexp.Regexp // nil for everything
	showFits             bool
}

func main() {
	var o options
	flag.StringVar(&o.data, "data", "", "folder of the public GPU runs")
	flag.StringVar(&o.rig, "rig", "", "folder of the llama.cpp runs (default: rig/runs beside the data folder)")
	flag.StringVar(&o.doc, "doc", "docs/accuracy.md", "page to rewrite; empty to only print")
	flag.StringVar(&o.sections, "sections", "gpu,totals,hardware,drifting", "the tables to rebuild")
	flag.StringVar(&o.keep, "keep", "", "folder in which the fits of whole systems are kept, and found again")
	flag.BoolVar(&o.showFits, "fits", false, "print each fitted deployment")
	flag.Func("only", "print the development systems whose names match, and leave the unseen ones unseen",
		func(pattern string) (err error) {
			o.only, err = regexp.Compile(pattern)
			return err
		})
	flag.Parse()
	if o.rig == "" {
		o.rig = filepath.Join(o.data, "..", "rig", "runs")
	}
	if err := o.validate(); err != nil {
		fmt.Fprintln(os.Stderr, "accuracy:", err)
		os.Exit(1)
	}
}

// subject is a server whose measurements can be scored.
type subject struct {
	name   string
	unseen bool
	score  func(dir string) ([]score, error)
}

func subjectsOf(systems []system) (subjects []subject) {
	for _, s := range systems {
		subjects = append(subjects, subject{s.name, s.unseen, s.score})
	}
	return subjects
}

// section is the tables between one pair of markers in the page.
type section struct {
	marker   string
	dir      string
	subjects []subject
	tables   func([]score) string
}

func (o options) validate() error {
	if o.data == "" {
		return errors.New("give the folder of public runs with -data; docs/accuracy.md lists their sources")
	}
	systems, err := readTabled(o.data)
	if err != nil {
		return err
	}
	var totals []subject
	for _, t := range systems {
		totals = append(totals, subject{t.name(), t.unseen(), t.score})
	}
	return errors.Join(
		o.publish(section{"gpu", o.data, subjectsOf(gpuSystems), gpuTables}),
		o.publish(section{"totals", o.data, totals, totalsTables}),
		o.publish(section{"hardware", o.data, hardwareSubjects(systems, o.keep), hardwareTables}),
		o.publish(section{"drifting", o.rig, subjectsOf(rigSystems), rigTables}),
	)
}

func kindOfSet(s score) string {
	if s.unseen {
		return "Unseen"
	}
	return "Development"
}

func bySystem(s score) string { return s.system }

func gpuTables(scores []score) string {
	var rows []group
	for _, set := range slices.Backward(groupBy(scores, kindOfSet)) {
		rows = append(rows, group{"**" + set.name + "**", set.scores})
		rows = append(rows, groupBy(set.scores, bySystem)...)
	}
	return medianTable(rows, runColumns) + folded("Every run", runTable(scores, runColumns))
}

func totalsTables(scores []score) string {
	sets := groupBy(scores, kindOfSet)
	slices.Reverse(sets)
	byGrade := groupBy(scores, func(s score) string { return "All whose fit is " + s.fitted.Fit.Quality })
	return medianTable(append(sets, byGrade...), totalsColumns)
}

func rigTables(scores []score) string {
	return medianTable(groupBy(scores, kindOfSet), rigColumns) + folded("Every run", runTable(scores, rigColumns))
}

func folded(title, text string) string {
	return "\n<details><summary>" + title + "</summary>\n\n" + text + "\n</details>\n"
}

// publish prints a section's tables, and puts them in the page if they are whole.
func (o options) publish(s section) error {
	if !slices.Contains(strings.Split(o.sections, ","), s.marker) {
		return nil
	}
	var scores []score
	for _, subject := range s.subjects {
		if o.only != nil && (subject.unseen || !o.only.MatchString(subject.name)) {
			continue
		}
		more, err := subject.score(s.dir)
		if err != nil {
			return fmt.Errorf("%s: %w", subject.name, err)
		}
		scores = append(scores, more...)
	}
	if len(scores) == 0 {
		return nil
	}
	if o.showFits {
		for _, g := range groupBy(scores, func(s score) string { return string(s.fitted.YAML(".")) }) {
			fmt.Printf("%s\n%s\n", g.name, runTable(g.scores, runColumns))
		}
	}
	text := s.tables(scores)
	fmt.Println(text)
	if o.doc == "" || o.only != nil {
		return nil
	}
	return replaceSection(o.doc, s.marker, text)
}

func replaceSection(path, marker, text string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	begin, end := "<!-- "+marker+":begin -->\n", "<!-- "+marker+":end -->"
	head, rest, hasBegin := strings.Cut(string(page), begin)
	_, tail, hasEnd := strings.Cut(rest, end)
	if !hasBegin || !hasEnd {
		return fmt.Errorf("%s lacks the markers of the %s table", path, marker)
	}
	return os.WriteFile(path, []byte(head+begin+text+end+tail), 0o666)
}
