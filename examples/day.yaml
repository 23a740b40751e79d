# A day of chat, whose peak is three times its trough.
version: 1
name: day
seed: 1
streams:
  - name: chat
    arrivals:
      stages:
        - {duration: 2h, rate: 2.3, ramp_to: 2}
        - {duration: 2h, ramp_to: 2.3}
        - {duration: 2h, ramp_to: 3}
        - {duration: 4h, ramp_to: 5}
        - {duration: 2h, ramp_to: 5.7}
        - {duration: 2h, ramp_to: 6}
        - {duration: 2h, ramp_to: 5.7}
        - {duration: 2h, ramp_to: 5}
        - {duration: 4h, ramp_to: 3}
        - {duration: 2h, ramp_to: 2.3}
    prompt_tokens: {dist: lognormal, median: 9000, sigma: 0.5, max: 32000}
    output_tokens: {dist: lognormal, median: 300, sigma: 0.6, max: 2000}
slo:
  ttft_p99: 4s
  itl_p99: 80ms
