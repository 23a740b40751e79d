package scenarios

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spillway-llm/spillway/internal/config"
)

//go:embed builtin/*.yaml
var builtinFiles embed.FS

// Builtins lists the names of the built-in scenarios.
func Builtins() []string { return []string{"burst", "agents", "chat", "rag"} }

// Builtin returns the commented file of a built-in scenario.
func Builtin(name string) ([]byte, bool) {
	data, err := builtinFiles.ReadFile("builtin/" + strings.ToLower(name) + ".yaml")
	return data, err == nil
}

// Load reads a scenario file, or a built-in scenario if no file has that name,
// applies KEY=VALUE overrides and reads the traces that it names.
func Load(nameOrPath string, sets ...string) (*Scenario, error) {
	data, err := scenarioFile(nameOrPath)
	if err != nil {
		return nil, err
	}
	s, err := Parse(nameOrPath, data, sets...)
	if err != nil {
		return nil, err
	}
	if len(s.Streams) == 0 {
		return nil, fmt.Errorf("%s: has no streams; `spillway init` writes a scenario to start from", nameOrPath)
	}
	s.dir = filepath.Dir(nameOrPath)
	s.Name = cmp.Or(s.Name, strings.TrimSuffix(filepath.Base(nameOrPath), filepath.Ext(nameOrPath)))
	if err := s.readTraces(); err != nil {
		return nil, fmt.Errorf("%s: %w", nameOrPath, err)
	}
	return s, nil
}

func scenarioFile(nameOrPath string) ([]byte, error) {
	info, err := os.Stat(nameOrPath)
	if err == nil && !info.IsDir() {
		return config.ReadFile(nameOrPath)
	}
	// A folder of the same name is likely an earlier RUN of the built-in.
	if data, ok := Builtin(nameOrPath); ok {
		return data, nil
	}
	if err == nil {
		return nil, fmt.Errorf("%s: is a folder, not a scenario file", nameOrPath)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	choices := Builtins()
	for _, ext := range []string{".yaml", ".yml"} {
		files, _ := filepath.Glob(filepath.Join(filepath.Dir(nameOrPath), "*"+ext)) // only for a hint
		choices = append(choices, files...)
	}
	near := cmp.Or(config.Nearest(nameOrPath, choices), config.Nearest(nameOrPath+".yaml", choices[len(Builtins()):]))
	if near != "" {
		near = "; did you mean " + near + "?"
	}
	return nil, fmt.Errorf("%s: no such file or built-in scenario (%s)%s", nameOrPath, strings.Join(Builtins(), ", "), near)
}

// Parse reads a scenario from YAML or JSON; name leads its error messages. It
// reads no trace, so such streams send nothing, and it allows a scenario of
// targets alone.
func Parse(name string, data []byte, sets ...string) (*Scenario, error) {
	s := &Scenario{}
	if _, err := config.Decode(name, data, sets, s); err != nil {
		return nil, err
	}
	s.fillDefaults()
	return s, nil
}

func (s *Scenario) fillDefaults() {
	s.Version, s.Load = 1, s.load()
	for i := range s.Streams {
		s.Streams[i].Name = s.Streams[i].label(i)
	}
}

func (st *Stream) label(index int) string {
	if st.Name == "" {
		return "stream-" + strconv.Itoa(index)
	}
	return st.Name
}

// With returns a copy of s with KEY=VALUE overrides applied. The copy shares
// the traces of s, but for those whose keys were changed.
func (s *Scenario) With(sets ...string) (*Scenario, error) {
	c := config.Clone(s)
	if len(sets) == 0 {
		return c, nil
	}
	if err := config.Apply(c, sets); err != nil {
		return nil, err
	}
	c.fillDefaults()
	var err error
	switch {
	case len(c.Streams) == 0 && len(s.Streams) > 0:
		err = errors.New("leaves no streams")
	case c.dir != "": // it came from Load
		err = c.readTraces()
	}
	if err != nil {
		return nil, fmt.Errorf("--set %s: %w", strings.Join(sets, " --set "), err)
	}
	return c, nil
}

// readTraces reads the traces that s lacks. If it reads any, it checks s again,
// as only then are their sizes known.
func (s *Scenario) readTraces() error {
	var errs []error
	read := false
	for i := range s.Streams {
		st := &s.Streams[i]
		if st.Recorded > 0 && st.recording == nil {
			errs = append(errs, fmt.Errorf("streams.%d.recorded: the requests of a replay are in its RUN; give that folder instead", i))
		}
		if !st.replays() {
			st.recording = nil
		}
		if st.Trace.Path == "" || st.recording != nil && st.recording.from == st.Trace {
			continue
		}
		t := st.Trace
		if !filepath.IsAbs(t.Path) {
			t.Path = filepath.Join(s.dir, t.Path)
		}
		entries, err := readTrace(t)
		if err != nil {
			errs = append(errs, fmt.Errorf("streams.%d.trace: %w", i, err))
			continue
		}
		st.recording, read = newRecording(entries, true), true
		st.recording.from = st.Trace
	}
	if read && len(errs) == 0 {
		s.Check(func(path, msg string) { errs = append(errs, fmt.Errorf("%s: %s", path, msg)) })
	}
	return errors.Join(errs...)
}

// MarshalJSON writes the scenario with the keys of its file, for Parse.
func (s *Scenario) MarshalJSON() ([]byte, error) { return config.JSON(s), nil }

// Fingerprint identifies the workload. It ignores the scenario's name, seed and
// targets, defaults that are spelled out, and where a trace is kept.
func (s *Scenario) Fingerprint() string {
	c := config.Clone(s)
	c.fillDefaults()
	c.Name, c.Seed, c.SLO = "", 0, SLO{}
	c.Client.Backoff = cmp.Or(c.Client.Backoff, defaultBackoff)
	c.Client.MaxBackoff = cmp.Or(c.Client.MaxBackoff, max(defaultMaxBackoff, c.Client.Backoff))
	for i := range c.Streams {
		st := &c.Streams[i]
		st.SLO, st.Arrivals.Type = SLO{}, st.Arrivals.kind()
		st.Turns, st.Prefix.Groups, st.ThinkDist = max(st.Turns, 1), max(st.Prefix.Groups, 1), cmp.Or(st.ThinkDist, "fixed")
		st.PromptTokens.Dist, st.OutputTokens.Dist = cmp.Or(st.PromptTokens.Dist, "fixed"), cmp.Or(st.OutputTokens.Dist, "fixed")
		if st.recording != nil {
			st.Trace = Trace{Path: strconv.FormatUint(st.recording.digest(), 16)}
		}
	}
	sum := sha256.Sum256(config.JSON(c))
	return hex.EncodeToString(sum[:8])
}
