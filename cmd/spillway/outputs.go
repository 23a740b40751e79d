package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/model/record"
	"github.com/spillway-llm/spillway/scenarios"
)

// The flags, of any command, that name what is written and what is read. A test holds every flag that
// takes a path to be in one list.
var (
	outputPathFlags = []string{"out", "html", "csv", "junit", "markdown", "keep", "rollout", "keda"}
	inputPathFlags  = []string{"deployment", "baseline", "ca-cert", "launch"}
)

// mostScenarioBytes keeps a large table or log from being parsed as YAML.
const mostScenarioBytes = 256 << 10

var keyOfFile = regexp.MustCompile(`(?i)(^model|\.trace|\.dataset|\.path)$`)

// runFiles are the files of a RUN.
var runFiles = []string{"run.json", "requests.jsonl", "requests.jsonl.gz", "metrics.jsonl", "metrics.jsonl.gz"}

// checkOutputs refuses an output that would replace an input, a part of a RUN, or another output.
func (a *app) checkOutputs(cmd *cobra.Command, args []string) error {
	written := map[string]string{} // by path, the flag
	for _, name := range outputPathFlags {
		for _, path := range valuesOf(cmd.Flags(), name) {
			if a.inputs == nil {
				a.inputs = inputsOf(cmd, args)
			}
			if err := checkOutput(path, a.inputs, written); err != nil {
				return fmt.Errorf("--%s %s %w; choose another name", name, path, err)
			}
			written[path] = name
		}
	}
	return nil
}

func checkOutput(path string, inputs []string, written map[string]string) error {
	if info, err := os.Stat(path); path == "" || err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return nil // writing to a terminal or a pipe replaces nothing
	}
	for other, flag := range written {
		if samePath(path, other) {
			return fmt.Errorf("names the same file as --%s", flag)
		}
	}
	for _, input := range inputs {
		if _, err := os.Stat(input); err == nil && samePath(path, input) {
			return fmt.Errorf("would replace the input %s", input)
		}
	}
	if path = resolved(path); slices.Contains(runFiles, filepath.Base(path)) && record.IsRun(filepath.Dir(path)) {
		return fmt.Errorf("would replace a part of the RUN %s", filepath.Dir(path))
	}
	return nil
}

func samePath(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	if errX == nil && errY == nil {
		return os.SameFile(x, y)
	}
	return resolved(a) == resolved(b)
}

// resolved makes a path absolute, and follows its links if it exists.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	path, _ = filepath.Abs(path) // without a working folder, the command fails anyway
	return path
}

// inputsOf lists what a command may read: its arguments and flags, and the files that those name in turn.
// What cannot be loaded is left for the command to report.
func inputsOf(cmd *cobra.Command, args []string) []string {
	given := inputFlags{sets: valuesOf(cmd.Flags(), "set")}
	inputs := []string{}
	for _, arg := range args {
		_, isBuiltin := scenarios.Builtin(arg)
		info, err := os.Stat(arg)
		// run takes no RUN, and init no input at all, so there a folder of a built-in's name is an earlier output.
		if isBuiltin && (cmd.Name() == "init" || cmd.Name() == "run" && err == nil && info.IsDir()) {
			continue
		}
		inputs = append(inputs, arg)
		inputs = append(inputs, filesOfScenario(arg, given.scenarioSets())...)
	}
	for _, name := range inputPathFlags {
		for _, path := range valuesOf(cmd.Flags(), name) {
			if name != "deployment" || !refits(cmd, path) {
				inputs = append(inputs, strings.TrimPrefix(path, "@"))
			}
		}
	}
	for _, set := range given.sets {
		if key, value, _ := strings.Cut(set, "="); keyOfFile.MatchString(key) {
			inputs = append(inputs, value)
		}
	}
	for _, path := range valuesOf(cmd.Flags(), "deployment") {
		var d model.Deployment
		if _, _ = config.Decode(path, readRegular(path), nil, &d); d.Model != "" {
			inputs = append(inputs, d.Model, filepath.Join(filepath.Dir(path), d.Model))
		}
	}
	return inputs
}

// refits reports whether a command is to write a new fit over the deployment that it starts from. These
// commands have their own guard, which replaces only what they wrote, unless --overwrite is given.
func refits(cmd *cobra.Command, deployment string) bool {
	return slices.ContainsFunc(valuesOf(cmd.Flags(), "out"), func(out string) bool {
		if cmd.Name() == "observe" {
			return samePath(filepath.Join(out, deploymentFile), deployment)
		}
		return (cmd.Name() == "fit" || cmd.Name() == "plan") && samePath(out, deployment)
	})
}

func filesOfScenario(path string, sets []string) (files []string) {
	s, err := scenarios.Parse(path, readRegular(path), sets...)
	if err != nil {
		return nil
	}
	for _, named := range s.Files(filepath.Dir(path)) {
		matches, _ := filepath.Glob(named) // a bad pattern matches nothing
		inFolder, _ := filepath.Glob(filepath.Join(named, "*"))
		files = slices.Concat(files, []string{named}, matches, inFolder)
	}
	return files
}

// readRegular leaves a pipe unread, as it can be read only once.
func readRegular(path string) (data []byte) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() <= mostScenarioBytes {
		data, _ = config.ReadFile(path)
	}
	return data
}

// valuesOf returns what a flag was given, if the command has it.
func valuesOf(flags *pflag.FlagSet, name string) []string {
	flag := flags.Lookup(name)
	if flag == nil || !flag.Changed {
		return nil
	}
	if list, isList := flag.Value.(pflag.SliceValue); isList {
		return list.GetSlice()
	}
	return []string{flag.Value.String()}
}
