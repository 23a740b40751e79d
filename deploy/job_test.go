package deploy_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestJobMatchesKubernetesTypes(t *testing.T) {
	manifest, err := os.ReadFile("job.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var job batch.Job
	if err := yaml.UnmarshalStrict(manifest, &job); err != nil {
		t.Fatal(err)
	}
	spec, pod := job.Spec, job.Spec.Template.Spec
	if job.APIVersion != "batch/v1" || job.Kind != "Job" || *spec.CompletionMode != batch.IndexedCompletion {
		t.Error("not an Indexed Job")
	}
	c := pod.Containers[0]
	if *spec.Parallelism != *spec.Completions || !slices.Contains(c.Args, fmt.Sprintf("--shard=auto/%d", *spec.Completions)) {
		t.Error("completions, parallelism and --shard disagree")
	}
	if pod.RestartPolicy != core.RestartPolicyNever || *spec.BackoffLimit != 0 {
		t.Error("a shard could start twice")
	}
	for _, use := range regexp.MustCompile(`\$\((\w+)\)`).FindAllStringSubmatch(strings.Join(c.Args, " "), -1) {
		if !slices.ContainsFunc(c.Env, func(e core.EnvVar) bool { return e.Name == use[1] }) {
			t.Errorf("%s is used but not set", use[1])
		}
	}
	for _, mount := range c.VolumeMounts {
		if !slices.ContainsFunc(pod.Volumes, func(v core.Volume) bool { return v.Name == mount.Name }) {
			t.Errorf("volume %s is mounted but not declared", mount.Name)
		}
	}
}
