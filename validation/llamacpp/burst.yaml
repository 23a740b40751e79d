# The reference incident, scaled to the rig. Each prompt takes long enough that the
# whole burst arrives before the first one ends, so the count of rejections is exact.
version: 1
name: rig-burst
seed: 1
streams:
  - name: batch
    arrivals: {type: burst, size: 100}
    prompt_tokens: 4000
    output_tokens: 8
slo:
  ttft_p99: 15s
  max_rejected: 5%
