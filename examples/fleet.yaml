# One SGLang server on two H100s, with made-up costs and a made-up price, for size.
version: 1
engine: sglang
model: qwen3-32b
gpu: h100-sxm
tp: 2
replicas: 8
price_per_gpu_hour: 2.5
startup: 3m
prefill: {tokens_per_s: 16000, overhead: 15ms, attention_tokens: 60k}
decode: {step: 13ms, per_request: 50us, per_1k_tokens: 40us}
kv: {device_tokens: 300k}
host: {memory_gb: 400, reserve_gb: 40}
