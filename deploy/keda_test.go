package deploy_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"
)

const keda = "github.com/kedacore/keda/v2@v2.20.1"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func goCommand(t *testing.T, dir string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	return must(cmd.Output())
}

// scaledObjectSchema is KEDA's own, from its module. It refuses the unknown keys that a cluster would drop.
func scaledObjectSchema(t *testing.T) *spec.Schema {
	t.Helper()
	var module struct{ Dir string }
	var definition struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema spec.Schema }
			}
		}
	}
	if err := json.Unmarshal(goCommand(t, t.TempDir(), "mod", "download", "-json", keda), &module); err != nil {
		t.Fatal(err)
	}
	text := must(os.ReadFile(filepath.Join(module.Dir, "config", "crd", "bases", "keda.sh_scaledobjects.yaml")))
	if err := yaml.Unmarshal(text, &definition); err != nil {
		t.Fatal(err)
	}
	return closed(definition.Spec.Versions[0].Schema.OpenAPIV3Schema)
}

func closed(s spec.Schema) *spec.Schema {
	for name, property := range s.Properties {
		s.Properties[name], s.AdditionalProperties = *closed(property), &spec.SchemaOrBool{}
	}
	if s.Items != nil {
		s.Items.Schema = closed(*s.Items.Schema)
	}
	return &s
}

func TestTheScaledObjectIsValidByKEDAsSchema(t *testing.T) {
	path := filepath.Join(t.TempDir(), "scaler.yaml")
	goCommand(t, "..", "run", "./cmd/spillway", "size", "examples/day.yaml", "--deployment", "examples/fleet.yaml",
		"--set", "growth=0.05", "--set", "prefill.tokens_per_s=2k", "--set", "slo={ttft_p99: 40s}",
		"--vary", "mode=colocated", "--vary", "growth=0.05", "--keda", path, "--match", "model=true")
	written, schema := must(os.ReadFile(path)), scaledObjectSchema(t)
	check := func(text []byte) error {
		var object any
		if err := yaml.UnmarshalStrict(text, &object); err != nil {
			t.Fatal(err)
		}
		return validate.AgainstSchema(schema, object, strfmt.Default)
	}
	if err := check(written); err != nil {
		t.Errorf("%v in\n%s", err, written)
	}
	for right, wrong := range map[string]string{"stabilizationWindow": "stabilisationWindow", `"false"`: "false"} {
		if check(bytes.ReplaceAll(written, []byte(right), []byte(wrong))) == nil {
			t.Errorf("%s in place of %s passes too", wrong, right)
		}
	}
}
