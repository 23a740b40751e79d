# About two and a half replicas' worth of work, so that three keep up and the tail decides.
version: 1
name: fleet
streams:
  - name: chat
    arrivals: {type: poisson, rate: 4, duration: 150s}
    prompt_tokens: {dist: lognormal, median: 2400, sigma: 0.4, max: 6000}
    output_tokens: {dist: uniform, min: 10, max: 30}
slo:
  ttft_p95: 2.2s
