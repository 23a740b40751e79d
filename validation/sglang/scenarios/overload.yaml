# About twice what the rig can serve.
streams:
  - name: overload
    arrivals: {rate: 10/s, duration: 25s}
    prompt_tokens: {dist: uniform, min: 2000, max: 5000}
    output_tokens: 32
slo: {ttft_p99: 3s}
