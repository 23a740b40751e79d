package main

import (
	"errors"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/spillway-llm/spillway/loadgen/mock"
	"github.com/spillway-llm/spillway/model/engine"
)

type ciJob struct {
	Script []string // GitLab
	Steps  []struct{ Run string }
}

// ciExample returns a pipeline's variables, and the commands of its two jobs.
func ciExample(t *testing.T, name string) (env []string, predicted, measured string) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(repositoryRoot, "examples", "ci", name))
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Env, Variables      map[string]string
		Jobs                map[string]ciJob
		Predicted, Measured ciJob
	}
	if err := yaml.Unmarshal(data, &file); err != nil {
		t.Fatal(err)
	}
	if file.Jobs != nil {
		file.Variables, file.Predicted, file.Measured = file.Env, file.Jobs["predicted"], file.Jobs["measured"]
	}
	for key, value := range file.Variables {
		env = append(env, key+"="+value)
	}
	commands := func(job ciJob) string {
		for _, step := range job.Steps {
			job.Script = append(job.Script, step.Run)
		}
		return strings.Join(job.Script, "\n")
	}
	return env, commands(file.Predicted), commands(file.Measured)
}

func TestCIExamplesRun(t *testing.T) {
	t.Parallel()
	shell, err := exec.LookPath("sh")
	if err != nil {
		t.Skip("no POSIX shell")
	}
	for name, verdictFile := range map[string]string{"github-actions.yml": "summary.md", "gitlab-ci.yml": "gate.xml"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env, predicted, measured := ciExample(t, name)
			server, err := mock.New(mock.Config{Engine: engine.Config{ChunkTokens: 8192, Costs: engine.Costs{Latency: 0.02}}})
			if err != nil {
				t.Fatal(err)
			}
			listening := httptest.NewServer(server)
			defer listening.Close()
			job := func(script string) (code int, verdict string) {
				t.Helper()
				cmd := exec.CommandContext(t.Context(), shell, "-exc", script)
				cmd.Dir = t.TempDir()
				cmd.Env = append(append(os.Environ(), env...), quickExit, "GITHUB_STEP_SUMMARY=summary.md", "SERVER_URL="+listening.URL)
				if err := errors.Join(copyExamples(cmd.Dir), copyExamples(filepath.Join(cmd.Dir, "before"))); err != nil {
					t.Fatal(err)
				}
				output, _ := cmd.CombinedOutput()
				written, err := os.ReadFile(filepath.Join(cmd.Dir, verdictFile))
				if err != nil {
					t.Fatalf("%v:\n%s", err, output)
				}
				return cmd.ProcessState.ExitCode(), string(written)
			}
			if code, verdict := job(predicted); code != exitDone {
				t.Errorf("exit code %d for an unchanged deployment:\n%s", code, verdict)
			}
			if code, verdict := job(`echo 'prefill: {tokens_per_s: 1500}' >"$DEPLOYMENT"` + "\n" + predicted); code != exitGateFailed {
				t.Errorf("exit code %d for a slow deployment:\n%s", code, verdict)
			}
			// No server meets this SLO, so the verdict does not depend on the machine's speed.
			const short = `echo '{streams: [{arrivals: {size: 24}, prompt_tokens: 50, output_tokens: 2}], slo: {ttft_p50: 1ms}}' >"$SCENARIO"
spillway run "$SCENARIO" --url "$SERVER_URL" --out baseline
`
			if code, verdict := job(short + measured); code != exitGateFailed || !strings.Contains(verdict, "median TTFT is") || !strings.Contains(verdict, "prefill") {
				t.Errorf("exit code %d for a missed SLO:\n%s", code, verdict)
			}
		})
	}
}
