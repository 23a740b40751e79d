# Distinct prompts of mixed lengths. A closed loop measures the capacity for them,
# and the Poisson runs replace the arrivals with shares of that rate.
streams:
  - name: mix
    arrivals: {concurrency: 32, count: 150}
    prompt_tokens: {dist: lognormal, median: 2000, p99: 8000, max: 16000}
    output_tokens: {dist: uniform, min: 16, max: 96}
