// Package schemas_test keeps the published JSON Schemas equal to the structs
// that the files are read into.
package schemas_test

import (
	"flag"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/scenarios"
)

var update = flag.Bool("update", false, "rewrite the schemas")

func TestSchemasAreCurrent(t *testing.T) {
	for file, want := range map[string][]byte{
		"scenario.schema.json":   config.Schema(&scenarios.Scenario{}, "Spillway scenario"),
		"deployment.schema.json": config.Schema(&model.Deployment{}, "Spillway deployment"),
	} {
		if *update {
			if err := os.WriteFile(file, want, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(got), string(want)); diff != "" {
			t.Errorf("%s is out of date; run go test ./schemas -update\n%s", file, diff)
		}
	}
}
