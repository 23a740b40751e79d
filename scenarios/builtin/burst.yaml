# 100 distinct long prompts arrive at once, as from a batch job.
# No cache helps here: the question is how many the server should let in.
#
# Any key can be changed on the command line, as in --set load=2.
# docs/scenarios.md lists them all.
version: 1
name: burst
seed: 1                   # fixes arrivals and sizes; the text is new in every run
# load: 2                 # multiplies all traffic
# client:
#   timeout: 60s          # hang up when no first token has come
#   retries: 2            # try again after a rejection or a time-out
streams:
  - name: batch
    arrivals:
      type: burst         # or poisson, constant, gamma, closed
      size: 100
      # every: 5m         # repeat the burst...
      # bursts: 6         # ...this many times in all
    prompt_tokens: 15000  # or a distribution: {dist: uniform, min: 10k, max: 20k}
    output_tokens: 64
slo:                      # what plan aims for, and what gate checks
  ttft_p99: 30s           # time to first token of the requests that were served
  max_rejected: 5%        # shed with 429, 503 or a queue time-out
