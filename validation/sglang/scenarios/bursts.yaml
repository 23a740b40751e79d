# Each burst overflows the queue.
streams:
  - name: short
    arrivals: {size: 70, every: 6s, bursts: 3}
    prompt_tokens: {dist: uniform, min: 1500, max: 2500}
    output_tokens: 24
