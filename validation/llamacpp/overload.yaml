# Two or three times what the rig can serve.
version: 1
name: rig-overload
seed: 1
streams:
  - name: requests
    arrivals: {type: poisson, rate: 6, duration: 40s}
    prompt_tokens: {dist: uniform, min: 1000, max: 2000}
    output_tokens: 16
slo:
  ttft_p99: 5s
