# More than the KV pool holds, and fewer than the queue does.
streams:
  - name: long
    arrivals: {size: 24}
    prompt_tokens: 12k
    output_tokens: 64
