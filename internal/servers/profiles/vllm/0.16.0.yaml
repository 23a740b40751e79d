# Pull request 33290, of February 2026, logs only the prompt tokens that were computed.
log:
  prompt_rate_counts_hits: false
