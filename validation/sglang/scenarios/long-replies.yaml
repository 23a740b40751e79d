# Replies so long that KV can hold requests back.
streams:
  - name: long
    arrivals: {rate: 2.5/s, duration: 18s}
    prompt_tokens: {dist: uniform, min: 4000, max: 8000}
    output_tokens: {dist: uniform, min: 200, max: 500}
