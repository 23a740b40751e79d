package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// maxProblems keeps the wrong kind of file from filling the terminal.
const maxProblems = 50

// place is a position in the file, or a --set.
type place struct {
	line, column int
	set          string
}

func placeOf(n *yaml.Node) place { return place{line: n.Line, column: n.Column} }

type problem struct {
	at        place
	path, msg string
}

// Checker is a value with rules that span several keys. Decode and Apply call
// Check last. Paths are dotted, with list items by index.
type Checker interface {
	Check(problem func(path, msg string))
}

func (d *decoder) refuse(at place, path, msg string) {
	d.problems = append(d.problems, problem{at, path, msg})
	d.refused = append(d.refused, path)
}

// check runs v's own rules, but for those about a key that was refused:
// reporting it as missing too would mislead.
func (d *decoder) check(v any) {
	checker, ok := v.(Checker)
	if !ok || len(d.problems) > maxProblems {
		return
	}
	checker.Check(func(path, msg string) {
		if !slices.ContainsFunc(d.refused, func(bad string) bool { return within(bad, path) || within(path, bad) }) {
			d.problems = append(d.problems, problem{d.locate(path), path, msg})
		}
	})
}

func within(path, section string) bool {
	rest, ok := strings.CutPrefix(path, section)
	return ok && (rest == "" || rest[0] == '.')
}

// locate finds where path, or the nearest section around it, was given.
func (d *decoder) locate(path string) place {
	for {
		if at, ok := d.given[path]; ok {
			return at
		}
		dot := strings.LastIndexByte(path, '.')
		if dot < 0 {
			return place{}
		}
		path = path[:dot]
	}
}

// err lists the problems one a line: the file's in order, then the overrides'.
func (d *decoder) err() error {
	if len(d.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(d.problems, func(a, b problem) int {
		return cmp.Or(cmp.Compare(min(len(a.at.set), 1), min(len(b.at.set), 1)), cmp.Compare(a.at.line, b.at.line), cmp.Compare(a.at.column, b.at.column))
	})
	var lines []string
	for _, p := range d.problems[:min(len(d.problems), maxProblems)] {
		where := d.name
		if p.at.set != "" {
			where = "--set " + p.at.set
		} else if p.at.line > 0 {
			where = fmt.Sprintf("%s:%d:%d", d.name, p.at.line, max(p.at.column, 1))
		}
		parts := slices.DeleteFunc([]string{where, p.path, p.msg}, func(s string) bool { return s == "" })
		if p.path != "" && strings.HasPrefix(p.at.set, p.path+"=") {
			parts = []string{where, p.msg}
		}
		lines = append(lines, printable(strings.Join(parts, ": ")))
	}
	if more := len(d.problems) - maxProblems; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(lines, "\n"))
}

func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}
