# Scenario for a gate: steady load, and enough requests to see a 15% slowdown.
# Choose a rate that keeps your server busy about half of the time.
version: 1
name: gate
seed: 1                 # the same in every run, so that runs differ only by the server
warmup: 30s
client:
  timeout: 60s
streams:
  - name: requests
    arrivals: {type: poisson, rate: 1.5/s, count: 1050}
    prompt_tokens: {dist: lognormal, median: 1000, p99: 4000}
    output_tokens: 32
slo:
  ttft_p99: 8s
  max_rejected: 1%
  max_failed: 0.2%
