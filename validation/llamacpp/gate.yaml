# Short prompts that keep the rig about half busy. It has no slo, so only the baseline judges.
version: 1
name: rig-gate
seed: 1
streams:
  - name: requests
    arrivals: {type: poisson, rate: 5, count: 100}
    prompt_tokens: {dist: uniform, min: 200, max: 500}
    output_tokens: 8
