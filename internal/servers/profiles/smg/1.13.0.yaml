# sglang-router's successor. Flags and defaults are from smg/router_args.py. Its limits, policies, retries and breaker
# were run on the rig: validation/sglang/README.md.
title: smg
kind: router

marks:
  owned_by: self_hosted
  workers_path: /workers
  worker_settings: labels

launch:
  commands: [smg launch, smg.launch_router, smg]
  images: [smg]
  abbreviates: true

settings:
  router.policy:
    flag: --policy
    type: text
    values: {round_robin: round_robin, cache_aware: cache_aware, power_of_two: power_of_two, least_load: least_loaded}
  router.max_concurrent_requests: {flag: --max-concurrent-requests}
  router.refill_per_s: {flag: --rate-limit-tokens-per-second, type: number} # see not_simulated
  router.queue_size: {flag: --queue-size, type: integer}
  router.queue_timeout: {flag: --queue-timeout-secs, type: seconds}
  router.attempts: {flag: --retry-max-retries, switches: {--disable-retries: "1"}}
  router.no_breaker: {flag: --disable-circuit-breaker, type: "on"}
  router.prefill_max_inflight: {flag: --prefill-max-inflight-requests-per-worker}
  router.prefill_queue_size: {flag: --prefill-queue-size, type: integer}
  router.prefill_queue_timeout: {flag: --prefill-queue-timeout-secs, type: seconds}

facts:
  workers: {flag: --worker-urls, aliases: [--prefill], type: addresses}
  decode_workers: {flag: --decode, type: addresses}
  pd: {flag: --pd-disaggregation, type: "on"}

not_simulated:
  --prefill-policy: {}
  --decode-policy: {}
  --dp-aware: {type: "on"}
  --cache-threshold: {aliases: [--cache-match-threshold], harmless: ["0.3"]}
  --balance-abs-threshold: {aliases: [--spill-abs-threshold], harmless: ["64"]}
  --balance-rel-threshold: {aliases: [--spill-rel-threshold], harmless: ["1.5"]}
  --retry-initial-backoff-ms: {harmless: ["50"]}
  --cb-failure-threshold: {harmless: ["10"]}
  --cb-timeout-duration-secs: {harmless: ["60"]}
  --rate-limit-tokens-per-second: {} # here a limit on the rate of admission, which never lifts the cap
  --worker-overload-shed: {type: "on"}
  --worker-overload-waiting-requests: {harmless: ["8"]}
  --worker-overload-token-usage: {harmless: ["0.8"]}
  --disable-worker-overload-protection: {type: "on"}
  --priority-scheduler-enabled: {type: "on"}
  --tenant-rate-limit-enabled: {type: "on"}

routing:
  default_policy: cache_aware
  cache_aware:
    version: 2
    match_share: 0.3
    balance_abs: 64
    balance_rel: 1.5
    min_margin: 4
    overload_waiting: 8
    overload_kv_usage: 0.8
    load_poll: 10s
  hard_cap: true
  queue_bounds_waiters: true
  queue_size: 100
  queue_timeout: 60s
  prefill_queue_size: 100
  prefill_queue_timeout: 60s
  retries:
    attempts: 5
    statuses: [408, 429, 500, 502, 503, 504]
    backoff: 50ms
    multiplier: 1.5
    max_backoff: 30s
    jitter: 0.2
    avoids_tried: true
  breaker: {failures: 10, statuses: [408, 500, 502, 503, 504], once_per_request: true, open: 60s, successes: 3}

metrics:
  smg_worker_requests_active: {role: running}
  smg_http_rate_limit_total: {role: value}
  smg_worker_retries_total: {role: value}
  smg_http_responses_total:
    label: status_code
    by: {"200": router_served, "429": router_rejected, "408": router_rejected}

wire:
  text_prompts_only: true
  error_header: X-Smg-Error-Code

refusals:
  router_full:
    status: 429
    retry_after: 2s
    reason: in_flight
    type: rate_limit_error
    code: admission_queue_full
    message: concurrency limit reached and queuing is disabled
  router_timeout:
    status: 503
    retry_after: 2s
    reason: queue_timeout
    type: server_error
    code: admission_queue_timeout
    message: timed out waiting for an admission slot
  prefill_queue_full:
    status: 429
    reason: in_flight
    type: rate_limit_error
    code: pd_prefill_queue_full
    message: Prefill admission queue is full
  prefill_queue_timeout:
    status: 429
    reason: queue_timeout
    type: rate_limit_error
    code: pd_prefill_queue_timeout
    message: Timed out waiting for Prefill admission
  no_worker:
    status: 503
    reason: outage
    type: server_error
    code: no_available_workers
    message: No available workers (all circuits open or unhealthy)

phrases:
  queue_timeout: [_queue_timeout]
  in_flight: [admission_queue_full, pd_prefill_queue_full]
  queue_full: [scheduler_queue_full]

replies:
  error: {type: $type, code: $code, message: $message, param: null}

cap_file:
  name: smg.flags
  text: |
    --max-concurrent-requests {limit} --rate-limit-tokens-per-second 0 --queue-size 0 --disable-retries
