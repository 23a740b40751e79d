package scenarios

import (
	"cmp"
	"context"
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
	return LoadContext(context.Background(), nameOrPath, sets...)
}

// LoadContext is Load, but gives up once ctx has ended, with an error that wraps that of ctx.
func LoadContext(ctx context.Context, nameOrPath string, sets ...string) (*Scenario, error) {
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
	if err := s.readTraces(ctx); err != nil {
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
	return nil, fmt.Errorf("%s: no such file or built-in scenario (%s)%s",
		nameOrPath, strings.Join(Builtins(), ", "), suggestScenario(nameOrPath))
}

// suggestScenario ends the error for a missing scenario with the one that was likely meant.
func suggestScenario(missing string) string {
	var files []string
	for _, pattern := range []string{"*.yaml", "*.yml"} {
		matches, _ := filepath.Glob(filepath.Join(filepath.Dir(missing), pattern)) // it is only a hint
		files = append(files, matches...)
	}
	near := cmp.Or(config.Nearest(missing, append(Builtins(), files...)), config.Nearest(missing+".yaml", files))
	if near == "" {
		return ""
	}
	return "; did you mean " + near + "?"
}

// Parse reads a scenario from YAML or JSON; name leads its error messages. It
// reads no trace or dataset, so such streams send nothing, and it allows a scenario of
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
	s.Version, s.Load = 1, s.scale().load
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
	return s.WithContext(context.Background(), sets...)
}

// WithContext is With, but gives up reading a trace once ctx has ended, with an error that wraps that of ctx.
func (s *Scenario) WithContext(ctx context.Context, sets ...string) (*Scenario, error) {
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
		err = c.readTraces(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("--set %s: %w", strings.Join(sets, " --set "), err)
	}
	return c, nil
}

// readTraces reads the traces and datasets that s lacks. If it reads any, it checks s again,
// as only then are their sizes known.
func (s *Scenario) readTraces(ctx context.Context) error {
	var problems []error
	readAny := false
	for i := range s.Streams {
		st := &s.Streams[i]
		if err := st.readDataset(ctx, s.dir); err != nil {
			problems = append(problems, fmt.Errorf("streams.%d.dataset: %w", i, err))
		}
		readAny = readAny || st.corpus != nil
		switch {
		case !st.replays():
			st.recording = nil
		case st.Recorded > 0 && st.recording == nil:
			problems = append(problems, fmt.Errorf(
				"streams.%d.recorded: the requests of a replay are in its RUN; give that folder instead", i))
		case st.Trace.Path != "" && !st.hasItsTrace():
			var err error
			if st.recording, err = readRecording(ctx, st.Trace, s.dir, st.identity(i)); err != nil {
				problems = append(problems, fmt.Errorf("streams.%d.trace: %w", i, err))
			}
			readAny = true
		}
	}
	if readAny && problems == nil {
		s.Check(func(path, msg string) { problems = append(problems, fmt.Errorf("%s: %s", path, msg)) })
	}
	return errors.Join(problems...)
}

// MarshalJSON writes the scenario with the keys of its file, for Parse.
func (s *Scenario) MarshalJSON() ([]byte, error) { return config.JSON(s), nil }

// Fingerprint identifies the workload. It ignores the scenario's name, seed and
// targets, defaults that are spelled out, where a file is kept, and the texts in a
// stream's body and headers, which are never stored.
func (s *Scenario) Fingerprint() string {
	c := config.Clone(s)
	c.fillDefaults()
	c.Name, c.Seed, c.SLO = "", 0, SLO{}
	if c.Growth == 1 {
		c.Growth = 0
	}
	c.Client.Backoff, c.Client.MaxBackoff = c.Client.backoffs()
	for i := range c.Streams {
		st := &c.Streams[i]
		st.SLO = SLO{}
		st.spellOutDefaults()
		if st.recording != nil {
			st.Trace = Trace{Path: strconv.FormatUint(st.recording.digest, 16)}
		}
		if st.corpus != nil {
			st.Dataset.Path = strconv.FormatUint(st.corpus.Digest, 16)
		}
	}
	sum := sha256.Sum256(config.JSON(c))
	return hex.EncodeToString(sum[:8])
}

// spellOutDefaults serves the fingerprint. A new key must not be added here:
// left at zero it stays out of the hash, so stored runs keep their fingerprints.
func (st *Stream) spellOutDefaults() {
	st.Arrivals.Type = st.Arrivals.kind()
	st.Turns = st.mostTurns()
	st.Prefix.Groups = max(st.Prefix.Groups, 1)
	st.ThinkDist = cmp.Or(st.ThinkDist, fixed)
	st.PromptTokens.Dist = cmp.Or(st.PromptTokens.Dist, fixed)
	st.OutputTokens.Dist = cmp.Or(st.OutputTokens.Dist, fixed)
}
