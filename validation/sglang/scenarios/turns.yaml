streams:
  - name: conversations
    arrivals: {rate: 1.5/s, duration: 18s}
    prefix: {groups: 3, tokens: 2k}
    prompt_tokens: {dist: uniform, min: 500, max: 2000}
    output_tokens: {dist: uniform, min: 16, max: 64}
    turns: 5
    think: 1500ms
