# Agents share long prefixes, while one-off prompts arrive beside them.
# The prefixes outgrow most GPUs' KV pools, so a host cache matters here.
#
# Any key can be changed on the command line, as in --set load=2.
# docs/scenarios.md lists them all.
version: 1
name: agents
seed: 1                   # fixes arrivals and sizes; the text is new in every run
client:
  timeout: 60s            # hang up when no first token has come
  retries: 2              # with back-off, after a rejection or a time-out
streams:
  - name: agents
    arrivals: {type: poisson, rate: 0.05/s, duration: 2h}   # conversations, not requests
    prefix:               # comes before prompt_tokens
      groups: 200         # different system prompts
      tokens: 12000
      zipf: 0.8           # a few are popular; 0 makes them all alike
    prompt_tokens: {dist: lognormal, median: 600, p99: 5000}   # new in each turn
    output_tokens: 200
    turns: 6              # each turn resends the history
    think: 45s            # from a reply to the next turn
  - name: one-off
    arrivals: {type: poisson, rate: 0.05/s, duration: 2h}
    prompt_tokens: {dist: exponential, mean: 4000}
    output_tokens: {dist: uniform, min: 50, max: 400}
  # A stream can instead be a trace, whose format is detected:
  # - trace: {path: conversation_trace.jsonl}
slo:                      # what plan aims for, and what gate checks
  ttft_p99: 30s
  max_rejected: 1%
