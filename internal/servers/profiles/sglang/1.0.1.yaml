# --attn-dp-size N replaces --dp-size N --enable-dp-attention, which stops the server: server_args.py.
settings:
  dp_attention: {fields: [enable_dp_attention], type: "on"}
facts:
  attention_ranks: {flag: --attn-dp-size, aliases: [--attention-data-parallel-size]}
not_simulated:
  --max-running-requests-cap: {}
  --disaggregation-decode-enable-radix-cache: {type: "on"}
  --disaggregation-decode-enable-offload-kvcache: {type: "on"}
  --hicache-host-memory-mode: {harmless: [cache]}
limits:
  prefill_tokens_cap_chunk: false # arg_groups/memory_hook.py raises --max-prefill-tokens to the chunk
kv:
  window_pool_families: [] # any whose layer_types mix the two kinds
  # arg_groups/model_overrides. Gemma 3 lacks the pool on the fa3 backend, which is Hopper's default.
  no_window_pool_families: [exaone_moe, gemma3, gemma3n, step3p5, step3p7]
  skips_shared_indexers: true
  checkpoint_dtype: true # mem_cache/kv_cache_dtype.py
  indexed_fp8_gpus: [b200-sxm, b300-sxm, gb200, gb300] # arg_groups/overrides.py, for the trtllm backend
monitoring: # managers/load_snapshot.py, and _accumulate_decode_moment in managers/scheduler.py
  loads_path: /v1/loads
  loads:
    num_running_reqs: running
    num_waiting_reqs: waiting
    max_total_num_tokens: pool_tokens
    total_received_reqs: queued
    total_received_tokens: queued_tokens
    total_prefill_steps: passes
    total_prefill_uncached_tokens: pass_tokens
    total_prefill_busy_us: pass_micros
    decode_moments.0: steps
    decode_moments.1: step_requests
    decode_moments.2: step_micros
    decode_moments.5: step_tokens

# Recorded on the rig. The mock imitates only the newest release.
replies:
  stream_type: text/event-stream; charset=utf-8
  chat:
    choice: {logprobs: null, matched_stop: null}
    delta: {reasoning_content: null}
  completions:
    choice: {logprobs: null, matched_stop: null}
    chunk: {usage: null}
    finish_with_token: true
  usage: {reasoning_tokens: 0, completion_tokens_details: {reasoning_tokens: 0}}
  opening: {role: assistant, content: "", reasoning_content: null}
  tiers: true
  native: true
  error: {object: error, message: $message, type: $type, param: null, code: $status}
  flat_error: true
  error_event: {type: $status_name}
  model: {root: $model, parent: null, max_model_len: $context}
  tokenize: {count: $count, max_model_len: $context}
  pages:
    - paths: [/model_info, /get_model_info]
      body: {model_path: $model, tokenizer_path: $model, served_model_name: $model, is_generation: true}
    - paths: [/server_info, /get_server_info]
      body:
        version: $version
        model_path: $model
        served_model_name: $model
        tp_size: $tp
        dp_size: $plain_ranks
        attn_dp_size: $attention_ranks
        enable_dp_attention: $dp_attention
        disaggregation_mode: $role
        schedule_policy: $schedule_policy
        disable_overlap_schedule: $no_overlap
        chunked_prefill_size: $chunk_tokens
        prefill_max_requests: $prefill_requests
        max_queued_requests: $max_queued
        max_running_requests: $shared_slots
        enable_mixed_chunk: $mixed_chunk
        enable_priority_scheduling: $priorities
        disable_priority_preemption: $no_preemption
        priority_scheduling_preemption_threshold: $preemption_gap
        schedule_conservativeness: $conservativeness
        speculative_algorithm: $speculation
        max_total_num_tokens: $device_tokens
        page_size: $page_tokens
        max_req_len: $context
        max_req_input_len: $longest_prompt
        kv_cache_dtype: $kv_dtype
        disable_radix_cache: $no_prefix_cache
        enable_hierarchical_cache: $host_cache
        hicache_write_policy: $write_policy
        hicache_size: $host_gb
        hicache_ratio: $host_ratio
        enable_cache_report: true
        enable_metrics: true
        internal_states: [{effective_max_running_requests_per_dp: $slots}]
