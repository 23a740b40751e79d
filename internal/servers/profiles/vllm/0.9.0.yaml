# The oldest release that we know, with the V1 engine. Facts were read in 0.35.0, whose paths are under vllm/. No
# older source was read: the releases that name these files are from its pull requests and release notes.
title: vLLM
kind: engine
front: {router: nginx}

marks:
  owned_by: vllm
  version_path: /version
  benchmark: vllm

launch:
  commands: [vllm serve, vllm.entrypoints.openai.api_server, dynamo.vllm]
  images: [vllm-openai, vllm-openai-rocm]
  abbreviates: true
  suffixes: {k: 1e3, m: 1e6, g: 1e9, K: 1024, M: 1048576, G: 1073741824}

traits: [mixed_passes, share_when_scheduled, requeue_at_head, least_loaded_rank, preempt_by_priority]

# engine/arg_utils.py and entrypoints/cli/serve.py. Some fields are labels of vllm:cache_config_info.
settings:
  tp: {flag: --tensor-parallel-size, aliases: [-tp]}
  dp: {flag: --data-parallel-size, aliases: [-dp]}
  pp: {flag: --pipeline-parallel-size, aliases: [-pp]}
  api_servers: {flag: --api-server-count, aliases: [-asc]}
  priority_scheduling: {flag: --scheduling-policy, type: text, values: {fcfs: "false", priority: "true"}}
  prefill.chunk_tokens: {flag: --max-num-batched-tokens, automatic: true}
  max_running_requests: {flag: --max-num-seqs, automatic: true}
  kv.device_tokens: {fields: [kv_cache_size_tokens]}
  kv.page_tokens: {flag: --block-size, automatic: true}
  kv.no_prefix_cache:
    flag: --enable-prefix-caching
    switches: {--no-enable-prefix-caching: "true"}
    type: "off"
    automatic: true
  kv.dtype:
    flag: --kv-cache-dtype
    automatic: true
    fields: [cache_dtype, kv_cache_dtype]
    type: text
    values:
      {auto: "", bfloat16: bf16, float16: fp16, fp8: fp8, fp8_e4m3: fp8, fp8_e5m2: fp8, fp8_ds_mla: fp8, nvfp4: fp4}

facts:
  version: {fields: [version], type: text}
  model: {flag: --model, fields: [model, model_tag], type: text}
  served_model: {flag: --served-model-name, type: text}
  context_tokens: {flag: --max-model-len}
  cache_report: {flag: --enable-prompt-tokens-details, type: "on"}
  speculation: {flag: --speculative-config, aliases: [-sc, --spec-method, --spec-model], type: text}
  config_file: {flag: --config, type: text}
  pool_pages: {fields: [num_gpu_blocks]} # summed over DP ranks: v1/engine/core_client.py

not_simulated:
  --pipeline-parallel-size: {aliases: [-pp], harmless: ["1"]}
  --enable-lora: {type: "on"}
  --long-prefill-token-threshold: {}
  --kv-transfer-config: {} # it does not tell a prefill server from a decode server
  --no-enable-chunked-prefill: {type: "on"}
  --scheduler-cls: {}
  --cpu-offload-gb: {}

defaults:
  slow_gpus: [a100-sxm]
  by_gpu: # engine/arg_utils.py, for the OpenAI server
    - {from_gib: 0, chunk_tokens: 2048, slots: 256}
    - {from_gib: 70, chunk_tokens: 8192, slots: 1024}

host_cache:
  title: KV offloading

# v1/metrics/loggers.py. Names that only some releases have are harmless in the others.
metrics:
  vllm:num_requests_waiting: {role: queued, shows: not_started}
  vllm:num_requests_running: {role: running, shows: running}
  vllm:kv_cache_usage_perc: {role: usage, shows: kv_usage}
  vllm:gpu_cache_usage_perc: {role: usage} # the older name of the above
  vllm:prefix_cache_queries_total: {role: value, shows: looked_up_tokens}
  vllm:prefix_cache_hits_total: {role: value, shows: device_hit_tokens}
  vllm:external_prefix_cache_hits_total: {role: value, shows: host_hit_tokens}
  vllm:prompt_tokens_total: {role: value, shows: prompt_tokens}
  vllm:generation_tokens_total: {role: value, shows: decoded_tokens}
  vllm:num_preemptions_total: {role: value, shows: retractions}
  vllm:request_success_total: {label: finished_reason, by: {length: finished, stop: stopped, abort: aborted}}
  vllm:admission_rejections_total:
    role: value
    label: reason
    by: {max_num_queued_reqs: in_flight_rejected, max_num_queued_tokens: backlog_rejected}
  vllm:cache_config_info: {role: info}
  vllm:time_to_first_token_seconds: {shows: ttft}
  vllm:inter_token_latency_seconds: {shows: itl}
  vllm:time_per_output_token_seconds: {shows: itl} # the older name of the above
  vllm:e2e_request_latency_seconds: {shows: e2e}
  vllm:request_queue_time_seconds: {shows: queue_time}
  vllm:request_prompt_tokens: {shows: prompt_lengths}
  vllm:request_generation_tokens: {shows: output_lengths}

# v1/metrics/loggers.py and v1/core/kv_cache_utils.py, with the wordings in published logs of older releases.
log:
  dp_rank: '\bEngine (\d+):'
  all_ranks: '\b(\d+) Engines Aggregated:'
  process: '\((?:APIServer|ApiServer|EngineCore|Worker|VllmWorker)\w*(?: rank=\d+)? pid=(\d+)\)'
  arguments: ["non-default args: {", "args: Namespace("]
  more_arguments: [") with config: ", "Chunked prefill is enabled with "]
  statements:
    Asynchronous scheduling is enabled: async_scheduling=True
    Asynchronous scheduling is disabled: async_scheduling=False
  version: "LLM engine (v"
  capacity: "KV cache size:"
  longest: Maximum concurrency for
  longest_fit: "tokens per request:"
  summary: "Avg prompt throughput:"
  accept_length: "Mean acceptance length:"
  prompt_rate_counts_hits: true
  echoes: ["Received request ", "Generated response ", " details: prompt: "]
  figures:
    Avg prompt throughput: prompt_rate
    Avg generation throughput: throughput
    Running: running
    Waiting: queued
    Pending: queued
    Preemptions: retracted
    GPU KV cache usage: usage
    CPU KV cache usage: usage
    XPU KV cache usage: usage
    TPU KV cache usage: usage
    NPU KV cache usage: usage
    Prefix cache hit rate: hit_rate
    External prefix cache hit rate: host_hit_rate

wire:
  priority: true
  low_priority_first: true

# Recorded from 0.35.0 on the rig.
refusals:
  bad_request: {status: 400, reason: bad_request, type: BadRequestError}
  too_long:
    status: 400
    reason: bad_request
    type: BadRequestError
    fields: {param: input_tokens}
    message: >-
      This model's maximum context length is {context} tokens. However, your prompt contains {prompt} input tokens.

phrases:
  outage: [enginedeaderror]
