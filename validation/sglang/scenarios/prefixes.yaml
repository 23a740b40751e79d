# 240,000 tokens of prefixes, for a pool of 131,072.
streams:
  - name: documents
    arrivals: {rate: 4/s, duration: 35s}
    prefix: {groups: 40, tokens: 6k, zipf: 0.6}
    prompt_tokens: {dist: uniform, min: 100, max: 600}
    output_tokens: 32
slo: {ttft_p99: 3s}
