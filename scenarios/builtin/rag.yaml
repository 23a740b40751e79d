# Questions about retrieved documents: long prompts, short answers, one turn.
# Some documents come up again and again. The sizes are a starting point.
#
# Any key can be changed on the command line, as in --set load=2.
# docs/scenarios.md lists them all.
version: 1
name: rag
seed: 1                   # fixes arrivals and sizes; the text is new in every run
warmup: 2m                # lets the cache fill; left out of the statistics
client:
  timeout: 60s            # hang up when no first token has come
streams:
  - name: questions
    arrivals:
      type: gamma
      rate: 0.4/s
      cv: 1.5             # burstier than Poisson, whose cv is 1
      duration: 30m
    prefix:               # the main document, which comes first
      groups: 300
      tokens: 6000
      zipf: 1             # the k-th is asked about 1/k as often as the first
    prompt_tokens: {dist: uniform, min: 500, max: 2500}   # other passages and the question
    output_tokens: {dist: lognormal, median: 150, p99: 600, max: 1000}
slo:                      # what plan aims for, and what gate checks
  ttft_p99: 15s
  max_rejected: 2%
