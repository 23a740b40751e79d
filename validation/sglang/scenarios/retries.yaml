# Too much load, from clients that hang up and try again.
client: {timeout: 3s, retries: 2}
streams:
  - name: impatient
    arrivals: {rate: 4.5/s, duration: 20s}
    prompt_tokens: {dist: uniform, min: 3000, max: 7000}
    output_tokens: 32
