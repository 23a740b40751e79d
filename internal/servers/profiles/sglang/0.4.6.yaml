# The oldest release that we know. Each SGLang file was checked against that release's source, so a flag may be a
# little older than its file. Paths are under sglang/srt/, as 1.0.1 lays it out.
title: SGLang
kind: engine
front: {router: smg, refilling: sglang-router}

marks:
  owned_by: sglang
  info_paths: [/server_info, /get_server_info]
  info_keys: [chunked_prefill_size, max_total_num_tokens, disaggregation_mode, max_queued_requests, tp_size]
  info_within: prefill.0
  benchmark: sglang

launch:
  commands: [sglang.launch_server, sglang serve, dynamo.sglang]
  images: [sglang]
  abbreviates: true
  suffixes: {k: 1e3, M: 1e6, G: 1e9, Ki: 1024, Mi: 1048576, Gi: 1073741824}

traits:
  - share_when_next_is_built
  - discard_aborted_chunks
  - refresh_waiting_prefixes
  - budget_in_pages
  - reserve_output
  - evict_whole_nodes
  - displace_from_full_queue
  - preempt_at_admission
  - retract_shortest_output
  - mix_without_retracting
  - spare_decode_slots
  - speculate_without_prefill
  - step_past_end

# server_args.py, later arg_groups/fields/. The short forms are abbreviations that its own docs use.
settings:
  tp: {flag: --tp-size, aliases: [--tp, --tensor-parallel-size]}
  dp: {flag: --dp-size, aliases: [--dp, --data-parallel-size]}
  dp_attention: {flag: --enable-dp-attention, type: "on"}
  overlap: {flag: --disable-overlap-schedule, type: "off", automatic: true}
  mixed_chunk: {flag: --enable-mixed-chunk, type: "on"}
  schedule_policy: {flag: --schedule-policy, type: text, values: {fcfs: fcfs, lpm: lpm}}
  prefill.chunk_tokens: {flag: --chunked-prefill-size, type: integer, split_among_ranks: true, automatic: true}
  max_running_requests: {flag: --max-running-requests, split_among_ranks: true, automatic: true}
  kv.device_tokens: {flag: --max-total-tokens, fields: [max_total_num_tokens, max_total_tokens], automatic: true}
  kv.page_tokens: {flag: --page-size, automatic: true}
  kv.no_prefix_cache: {flag: --disable-radix-cache, type: "on"}
  kv.conservativeness: {flag: --schedule-conservativeness, type: number}
  kv.dtype:
    flag: --kv-cache-dtype
    automatic: true
    type: text
    values:
      {auto: "", bf16: bf16, bfloat16: bf16, fp8_e4m3: fp8, fp8_e5m2: fp8,
       fp4_e2m1: fp4, fp4_mx_block16: fp4, nvfp4: fp4}
  hicache.size_gb: {flag: --hicache-size, type: number, before: [--enable-hierarchical-cache]}
  hicache.ratio: {flag: --hicache-ratio, type: number, before: [--enable-hierarchical-cache]}
  hicache.write_policy:
    flag: --hicache-write-policy
    type: text
    values: {write_through: write_through, write_through_selective: write_through_selective, write_back: write_back}
  speculation.accept_length: {fields: [internal_states.0.avg_spec_accept_length], type: number}

facts:
  version: {fields: [version], type: text}
  model: {flag: --model-path, aliases: [--model], type: text}
  served_model: {flag: --served-model-name, type: text}
  context_tokens: {flag: --context-length, fields: [context_length, max_model_len, max_req_len, max_req_input_len]}
  input_tokens: {fields: [max_req_input_len]}
  role: {flag: --disaggregation-mode, type: text, values: {"null": colocated, prefill: prefill, decode: decode}}
  host_cache: {flag: --enable-hierarchical-cache, aliases: [--enable-hicache], type: "on"}
  cache_report: {flag: --enable-cache-report, type: "on"}
  speculation: {flag: --speculative-algorithm, type: text}
  prefill_tokens: {flag: --max-prefill-tokens}
  config_file: {flag: --config, type: text}
  rank_slots: {fields: [internal_states.0.effective_max_running_requests_per_dp]}

not_simulated:
  --lora-paths: {}
  --cpu-offload-gb: {}

defaults:
  overlap: true
  abort_poll: 4s # managers/tokenizer_manager.py; seen on the rig
  by_gpu:
    - {from_gib: 0, chunk_tokens: 2048}
    - {from_gib: 24.4, chunk_tokens: 8192} # 25,000 MiB
  prefill_tokens: 16384
  least_slots: 2048 # mem_cache/kv_cache_configurator.py
  speculation_slots: 48 # arg_groups/speculative_hook.py
  dp_attention_conservativeness: 0.3 # arg_groups/parallel_hook.py
  decode_reserved_tokens: 512

limits:
  prefill_tokens_cap_chunk: true

kv: # model_executor/pool_configurator.py
  v4_window_pool_ratio: 0.1
  state_pool_ratio: 0.9 # --mamba-full-memory-ratio
  state_pool_on_top: true
  no_state_pool_families: [bamba, jamba, minimax, minimax_m1, minimax_text_01] # SGLang has no code for them
  every_layer_families: [nemotron-nas]

# mem_cache/pool_host/base.py; the rig shows that the size is per rank and overrides the ratio.
host_cache:
  title: HiCache
  unit: GB
  unit_bytes: 1e9
  step: 1
  per_rank: true
  whole_units: true
  default_ratio: 2
  not_on_decode: true # decode turns the radix cache off, which the tier needs
  v4_ratio_only: true # mem_cache/hybrid_cache/hybrid_pool_assembler.py

# observability/metrics_collector.py. Names that only some releases have are harmless in the others.
metrics:
  sglang:num_queue_reqs: {role: queued, shows: waiting}
  sglang:num_prefill_bootstrap_queue_reqs: {role: queued, shows: reserving}
  sglang:num_prefill_prealloc_queue_reqs: {role: queued} # the older name of the above
  sglang:num_prefill_inflight_queue_reqs: {role: queued, shows: transferring}
  sglang:num_decode_prealloc_queue_reqs: {role: queued}
  sglang:num_decode_transfer_queue_reqs: {role: queued}
  sglang:num_decode_host_receive_queue_reqs: {role: queued}
  sglang:num_running_reqs: {role: running, shows: running}
  sglang:num_used_tokens: {shows: used_tokens}
  sglang:token_usage: {role: usage, shows: kv_usage}
  sglang:full_token_usage: {role: usage}
  sglang:swa_token_usage: {role: usage}
  sglang:realtime_tokens_total:
    role: value
    label: mode
    by: {prefill_compute: computed_tokens, prefill_cache: cached_tokens, decode: decoded_tokens}
  sglang:cached_tokens_total: {role: value, label: cache_source, by: {device: device_hit_tokens, host: host_hit_tokens}}
  sglang:prompt_tokens_total: {role: value, shows: prompt_tokens}
  sglang:generation_tokens_total: {role: value, shows: decoded_tokens}
  sglang:num_requests_total: {shows: finished}
  sglang:num_retracted_requests_total: {role: value, shows: retractions, once_used: true}
  sglang:num_aborted_requests_total: {role: value, shows: aborted}
  sglang:num_bootstrap_failed_reqs_total: {role: value}
  sglang:num_transfer_failed_reqs_total: {role: value}
  sglang:hicache_host_used_tokens: {role: value, shows: host_used_tokens}
  sglang:hicache_host_total_tokens: {role: value, shows: host_total_tokens}
  sglang:time_to_first_token_seconds: {shows: ttft}
  sglang:inter_token_latency_seconds: {shows: itl}
  sglang:e2e_request_latency_seconds: {shows: e2e}
  sglang:queue_time_seconds: {shows: queue_time}
  sglang:prompt_tokens_histogram: {shows: prompt_lengths}
  sglang:generation_tokens_histogram: {shows: output_lengths}
  sglang:uncached_prompt_tokens_histogram: {shows: new_lengths}
  sglang:max_total_num_tokens: {shows: pool_tokens}
  sglang:page_size: {shows: page_tokens}
  sglang:spec_accept_length: {shows: accept_length}
  sglang:http_requests_total:
    label: endpoint
    by:
      /generate: received
      /v1/completions: received
      /v1/chat/completions: received
      /v1/responses: received
      /v1/messages: received
  sglang:http_responses_total: {label: status_code, by: {"400": invalid, "401": invalid, "422": invalid}}

monitoring: {flag: --enable-metrics, exports: true, repeats: [tp_rank, pp_rank, moe_ep_rank], splits: [priority]}

log:
  dp_rank: '\bDP(\d+)\b' # managers/scheduler.py
  tp_rank: '\bTP(\d+)\b'
  pp_rank: '\bPP(\d+)\b'
  process: '\bPID(\d+)\b'
  arguments: ["server_args=ServerArgs(", "server_args={"]
  node: node_rank
  nodes: nnodes
  steps_field: decode_log_interval
  steps: 40
  sizes: max_total_num_tokens=
  pools: [KV Cache is allocated, KV Cache VA upper bound] # mem_cache/memory_pool.py
  pool_tokens: "#tokens:"
  pool_gib: [" K size:", " V size:", "KV size:"]
  window_pool: ["sliding window memory pool. ", "SWAKVPool "]
  state_pool: Mamba Cache is allocated
  state_gib: [" conv_state size:", " ssm_state size:"] # its intermediate caches hold no prefix
  bytes_per_token: bytes_per_full_token=
  host_pool: "hierarchical KV host pool:"
  prefill_pass: Prefill batch
  decode_steps: Decode batch
  retractions: "#retracted_reqs:"
  transfer_error: KVTransferError
  aborted: AbortReq
  echoes: ["Receive: obj=", "Finish: obj=", '"request.received"', '"request.finished"']
  figures: # managers/scheduler_components/metrics_reporter.py, and the names of older releases
    "#new-seq": prompts
    "#new-token": tokens
    "#token": tokens
    "#full token": tokens
    "#cached-token": cached
    "#running-req": running
    "#queue-req": queued
    "#pending-token": pending
    "#bootstrap-req": reserving
    "#unbootstrapped-req": reserving
    "#prealloc-req": reserving
    "#inflight-req": transferring
    "#transferring-req": transferring
    "#transfer-req": transferring
    pre-allocated usage: transferring
    token usage: usage
    full token usage: usage
    swa token usage: window_usage
    mamba usage: state_usage
    accept len: accept_length
    input throughput (token/s): throughput
    gen throughput (token/s): throughput

# Recorded from 1.0.1 on the rig, but for the two PD time-outs, which are from disaggregation/.
refusals:
  bad_request: {status: 400, reason: bad_request, type: BadRequestError}
  too_long:
    status: 400
    reason: bad_request
    type: BadRequestError
    message: >-
      Input length ({prompt} tokens) exceeds the maximum allowed length ({longest_prompt} tokens).
      Use a shorter input or enable --allow-auto-truncate.
  queue_full: {status: 503, in_stream: true, reason: queue_full, type: "503", message: The request queue is full.}
  displaced:
    status: 503
    in_stream: true
    reason: queue_full
    type: "503"
    message: The request is aborted by a higher priority request.
  waiting_timeout:
    status: 503
    in_stream: true
    reason: queue_timeout
    type: "503"
    message: Request waiting timeout reached.
  pd_waiting_timeout:
    status: 500
    in_stream: true
    reason: kv_transfer
    type: "500"
    message: "Decode transfer failed for request with exception KVTransferError: Aborted by AbortReq."
  bootstrap_timeout:
    status: 500
    in_stream: true
    reason: kv_transfer
    type: "500"
    message: "Prefill bootstrap failed for request with exception KVTransferError: timed out in KVPoll.Bootstrapping"
  transfer_timeout:
    status: 500
    in_stream: true
    reason: kv_transfer
    type: "500"
    message: "Decode transfer failed for request with exception KVTransferError: timed out in KVPoll.WaitingForInput"

phrases:
  bad_request: [using priority is disabled]
  kv_transfer: [kvtransfererror]
  queue_timeout: [waiting timeout reached]
  queue_full: [queue is full, aborted by a higher priority request]
