# The reference incident, with every time divided by five: the rig prefills such a
# prompt in 0.87 s, where that cluster took 4.5 s.
client: {timeout: 24s}
streams:
  - name: burst
    arrivals: {rate: 4/s, count: 80}
    prompt_tokens: 15k
    output_tokens: 32
slo: {ttft_p99: 6s}
