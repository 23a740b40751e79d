package main

import "strings"

// system is one server, with the settings that its publishers give and its runs.
type system struct {
	name         string
	settings     []string
	sharedPrefix int
	runs         []source
}

// source is a plain request table, under the data folder or the rig's.
type source struct {
	path        string
	concurrency int      // of a closed loop
	settings    []string // where this run's server differed
}

func sources(prefix string, names ...string) []source {
	var all []source
	for _, name := range names {
		all = append(all, source{path: prefix + name + ".csv"})
	}
	return all
}

func closed(all []source, concurrency ...int) []source {
	for i, n := range concurrency {
		all[i].concurrency = n
	}
	return all
}

func limited(all []source, limits ...string) []source {
	for i, n := range limits {
		all[i].settings = []string{"router.max_concurrent_requests=" + n}
	}
	return all
}

func vllm(settings string) []string { return strings.Fields("engine=vllm " + settings) }

var gpuSystems = []system{
	{"CodeLlama-34B, chunk 64", vllm("prefill.chunk_tokens=64 max_running_requests=32 kv.device_tokens=44640"), 1024, closed(sources(
		"blis-guidellm-prefill/csv/chunk64-", "0-synchronous", "1-throughput", "2-constant-0.76rps", "3-constant-0.92rps", "4-constant-1.09rps"), 1)},
	{"CodeLlama-34B, chunk 4096", vllm("prefill.chunk_tokens=4096 max_running_requests=256 kv.device_tokens=40592"), 1024, closed(sources(
		"blis-guidellm-prefill/csv/chunk4096-", "0-synchronous", "1-throughput", "2-constant-1.95rps", "3-constant-2.90rps", "4-constant-3.84rps"), 1)},
	{"Qwen2.5-0.5B, DGX Spark", vllm("max_running_requests=128"), 0, closed(sources("dgx-spark-vllm-closed-loop/csv/",
		"m1.4-l-s-c001-r01", "m1.4-l-s-c004-r01", "m1.4-l-s-c016-r01",
		"m1.5-boundary-c016-r01", "m1.5-boundary-c032-r01", "m1.5-boundary-c048-r01", "m1.5-boundary-c064-r01"), 1, 4, 16, 16, 32, 48, 64)},
	{"Llama-3.1-8B, RTX 4090", vllm("prefill.chunk_tokens=2048 max_running_requests=256 kv.device_tokens=41408"), 0,
		sources("llmservingsim-vllm/csv/", "RTX4090-Llama-3.1-8B")},
	{"Llama-3.1-8B, RTX PRO 6000", vllm("prefill.chunk_tokens=2048 max_running_requests=128"), 0,
		sources("llmservingsim-vllm/csv/", "RTXPRO6000-Llama-3.1-8B")},
	{"Qwen3-30B-A3B, DP 2", vllm("prefill.chunk_tokens=2048 max_running_requests=128 dp=2"), 0,
		sources("llmservingsim-vllm/csv/", "RTXPRO6000-Qwen3-30B-A3B-Instruct-2507")},
	{"Qwen3-32B, TP 2", vllm("prefill.chunk_tokens=2048 max_running_requests=128"), 0,
		sources("llmservingsim-vllm/csv/", "RTXPRO6000-Qwen3-32B")},
}

var rigSystems = []system{
	{"llama.cpp, 1 slot", strings.Fields("engine=llama.cpp max_running_requests=1"), 0, limited(closed(sources("np1_",
		"sweep", "burst100_lim32_r1", "poisson120_lim8", "poisson120_lim8_r2", "poisson80_nolim", "poisson80_nolim_r2"), 1), "0", "32", "8", "8", "0", "0")},
	{"llama.cpp, 4 slots", strings.Fields("engine=llama.cpp max_running_requests=4"), 0, limited(closed(sources("np4_",
		"sweep", "burst100_lim32_r1", "poisson120_lim8"), 1), "0", "32", "8")},
}
