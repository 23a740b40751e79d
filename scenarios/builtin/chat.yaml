# People chat with one assistant: short turns, long replies, little patience.
# Traffic climbs to a peak and falls again. The sizes are a starting point.
#
# Any key can be changed on the command line, as in --set load=2.
# docs/scenarios.md lists them all.
version: 1
name: chat
seed: 1                   # fixes arrivals and sizes; the text is new in every run
warmup: 1m                # sent, but left out of the statistics
client:
  timeout: 30s            # hang up when no first token has come
  retries: 1              # with back-off, after a rejection or a time-out
streams:
  - name: users
    arrivals:
      type: poisson
      stages:             # rates are conversations, not requests
        - {duration: 3m, rate: 0.3/s}
        - {duration: 2m, ramp_to: 1/s}
        - {duration: 3m}  # stays at the last rate
        - {duration: 2m, ramp_to: 0.3/s}
    prefix: {tokens: 800} # one system prompt for everybody
    prompt_tokens: {dist: lognormal, median: 80, p99: 1500, max: 4000}   # new in each turn
    output_tokens: {dist: lognormal, median: 250, p99: 1000, max: 1500}
    turns: 4              # each turn resends the history
    think: 20s            # from a reply to the next turn...
    think_dist: exponential   # ...on average
slo:                      # what plan aims for, and what gate checks
  ttft_p99: 3s
  max_rejected: 1%
