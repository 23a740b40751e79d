package logfit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spillway-llm/spillway/internal/warn"
)

// pdSides returns the two logs that the sample joins.
func pdSides(t *testing.T) (prefill, decode string) {
	t.Helper()
	both := sample(t, "pd-shapes")
	second := strings.LastIndex(both, "server_args=")
	second = strings.LastIndex(both[:second], "\n") + 1
	return both[:second], both[second:]
}

func TestEachSideKeepsItsOwnShape(t *testing.T) {
	t.Parallel()
	prefill, decode := pdSides(t)
	for name, files := range map[string][]string{
		"one file":      {prefill + decode},
		"decode first":  {decode + prefill},
		"two files":     {decode, prefill},
		"sorted":        {interleave(prefill, decode)},
		"pods":          {interleave(wrap(prefill, "[pod/p-0/main] $1"), wrap(decode, "[pod/d-0/main] $1"))},
		"Slurm's tasks": {interleave(wrap(prefill, " 0: $1"), wrap(decode, " 1: $1"))},
	} {
		t.Run(name, func(t *testing.T) {
			f := mustFitFiles(t, files)
			wantKeys(t, f.Deployment, "mode=pd", "replicas=0", "tp=16", "dp=2", "max_running_requests=4",
				"kv.device_tokens=137000", "prefill.chunk_tokens=16384", "decode.replicas=1", "decode.tp=16",
				"decode.dp=16", "decode.dp_attention=true", "decode.max_running_requests=24",
				"decode.device_tokens=132000", "decode.step=45ms")
			wantNear(t, "prefill.tokens_per_s", f.Deployment.Prefill.TokensPerS, 11_000, 0.01)
			if warned(f, warn.OneSideLogged) || warned(f, warn.DifferentServers) {
				t.Errorf("warnings %v", f.Warnings)
			}
		})
	}
}

func TestEachSideHasItsOwnReplicas(t *testing.T) {
	t.Parallel()
	prefill, decode := pdSides(t)
	wantKeys(t, mustFitFiles(t, []string{prefill, prefill, prefill, decode, decode}).Deployment,
		"replicas=3", "dp=2", "decode.replicas=2", "decode.dp=16")

	firstNode := replace(decode, `(?m)^.* DP([89]|1\d) .*\n`, "")
	secondNode := replace(replace(decode, `(?m)^.* DP[0-7] .*\n`, ""), "tp_size", "node_rank=1, tp_size")
	wantKeys(t, mustFitFiles(t, []string{prefill, firstNode, secondNode}).Deployment,
		"decode.replicas=1", "decode.dp=16", "decode.max_running_requests=24")
}

func TestDecodeWithNoStartUpTakesNothingFromPrefill(t *testing.T) {
	t.Parallel()
	prefill, decode := pdSides(t)
	f := mustFitFiles(t, []string{prefill, replace(decode, `(?m)^.*(server_args|max_total).*\n`, "")})
	wantKeys(t, f.Deployment, "decode.dp=16", "decode.tp=16", "decode.device_tokens=128000")
	if slots := f.Deployment.Decode.MaxRunningRequests; slots < 24 || !warned(f, warn.NoServerArgs) {
		t.Errorf("%d slots, and warnings %v", slots, f.Warnings)
	}
}

func TestOneSideAsksForTheOther(t *testing.T) {
	t.Parallel()
	prefill, _ := pdSides(t)
	decodeOnly := mustFit(t, sample(t, "decode-only"))
	wantKeys(t, decodeOnly.Deployment, "mode=pd", "decode.dp=16", "decode.max_running_requests=24",
		"decode.device_tokens=132000", "max_running_requests=0", "fit.quality=poor")
	if warned(decodeOnly, warn.NoServerArgs) || warned(decodeOnly, warn.NoPoolSize) {
		t.Errorf("no line is missing, but: %v", decodeOnly.Warnings)
	}
	for want, warnings := range map[string]any{
		"give the prefill log": decodeOnly.Warnings, "give the decode log": mustFit(t, prefill).Warnings,
	} {
		if !strings.Contains(fmt.Sprint(warnings), want) {
			t.Errorf("no %q in %v", want, warnings)
		}
	}
}

func TestServersInOneFileAreKeptApart(t *testing.T) {
	t.Parallel()
	pods := sample(t, "dynamo-pods")
	for name, prefix := range map[string]string{
		"kubectl":     "[pod/worker-$1/main] $2",
		"with times":  "[pod/worker-$1/main] 2026-03-02T11:00:00.123456789Z $2",
		"stern":       "worker-$1 main $2",
		"compose":     "worker-$1  | $2",
		"srun":        "$1: $2",
		"pdsh":        "gpu0$1: $2",
		"Ray":         "(Worker pid=10$1, ip=10.0.0.1) $2",
		"mpirun":      "[1,$1]<stderr>:$2",
		"journal":     "Mar 02 10:00:00 gpu$1 python3[811]: $2",
		"a collector": `{"kubernetes":{"pod_name":"worker-$1"},"log":"$2"}`,
	} {
		t.Run(name, func(t *testing.T) {
			d := mustFit(t, replace(pods, `(?m)^\[pod/worker-(\d)/main\] (.*)$`, prefix)).Deployment
			wantKeys(t, d, "replicas=4", "dp=0", "kv.device_tokens=400000")
			wantNear(t, "prefill.tokens_per_s", d.Prefill.TokensPerS, 8000, 0.01)
		})
	}
}

func TestAnotherModelIsLeftOut(t *testing.T) {
	t.Parallel()
	earlier := replace(sample(t, "max-prefill-tokens"), "2026-03-02", "2026-03-01")
	f := mustFit(t, earlier+sample(t, "draft-pool"))
	wantKeys(t, f.Deployment, "tp=4", "replicas=0", "fit.requests=30")
	if !warned(f, warn.DifferentServers) {
		t.Errorf("warnings %v", f.Warnings)
	}
}

func TestTheSmallerBudgetIsTheChunk(t *testing.T) {
	t.Parallel()
	log := sample(t, "max-prefill-tokens")
	wantKeys(t, mustFit(t, log).Deployment, "prefill.chunk_tokens=16384")
	// A lone prompt may pass that budget, and is not cut for it.
	wantKeys(t, mustFit(t, replace(log, "3, #new-token: 15000", "1, #new-token: 20000")).Deployment, "fit.requests=30")
}

func TestALogThatWasTruncatedUnderItsWriter(t *testing.T) {
	t.Parallel()
	f := mustFit(t, strings.Repeat("\x00", 1<<20)+sample(t, "draft-pool"))
	wantKeys(t, f.Deployment, "tp=4", "fit.requests=30")
}
