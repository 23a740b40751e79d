// Command accuracy scores the model on real runs that its fit never saw, and rewrites
// the tables in docs/accuracy.md.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	data := flag.String("data", "", "folder of the public GPU runs")
	rig := flag.String("rig", "", "folder of the llama.cpp runs (default: rig/runs beside the data folder)")
	doc := flag.String("doc", "docs/accuracy.md", "page to rewrite; empty to only print")
	only := flag.String("only", "", "score only systems whose name has this in it, and show their fits")
	flag.Parse()
	if *rig == "" {
		*rig = filepath.Join(*data, "..", "rig", "runs")
	}
	if err := validate(*data, *rig, *doc, *only); err != nil {
		fmt.Fprintln(os.Stderr, "accuracy:", err)
		os.Exit(1)
	}
}

func validate(data, rig, doc, only string) error {
	if data == "" {
		return errors.New("give the folder of public runs with -data; docs/accuracy.md lists their sources")
	}
	for _, part := range []struct {
		marker, dir string
		systems     []system
		table       func([]score) string
	}{{"gpu", data, gpuSystems, gpuTable}, {"drifting", rig, rigSystems, rigTable}} {
		var scores []score
		for _, s := range part.systems {
			if !strings.Contains(s.name, only) {
				continue
			}
			more, err := s.score(part.dir, only != "")
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			scores = append(scores, more...)
		}
		if len(scores) == 0 {
			continue
		}
		table := part.table(scores)
		fmt.Println(table)
		if doc != "" && only == "" {
			if err := replaceSection(doc, part.marker, table); err != nil {
				return err
			}
		}
	}
	return nil
}

func replaceSection(path, marker, text string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	begin, end := "<!-- "+marker+":begin -->\n", "<!-- "+marker+":end -->"
	head, rest, hasBegin := bytes.Cut(page, []byte(begin))
	_, tail, hasEnd := bytes.Cut(rest, []byte(end))
	if !hasBegin || !hasEnd {
		return fmt.Errorf("%s lacks the markers of the %s table", path, marker)
	}
	return os.WriteFile(path, []byte(string(head)+begin+text+end+string(tail)), 0o666)
}
