"""A vLLM worker that computes nothing, because PyPI's vLLM has no CPU kernels.

vLLM's API server, admission check, scheduler and prefix cache run unchanged above it.
"""

import random
import time
from typing import Any

import torch
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

STEP_S = 0.01
TOKENS_PER_S = 4096
FIRST_WORD = 5  # The rig's tokenizer puts its special tokens first.
KV_BYTES = 1 << 29


class Worker(WorkerBase):
    def init_device(self) -> None:
        self.prompt_left: dict[str, int] = {}

    def get_kv_cache_layer_configs(self) -> dict[str, Any]:
        spec = AttentionSpec(
            block_size=self.cache_config.block_size,
            num_kv_heads=4,
            head_size=128,
            dtype=torch.bfloat16,
        )
        return {"model.layers.0.self_attn.attn": FullAttentionManager.layer_config(spec)}

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBHNC"]

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def determine_available_memory(self) -> int:
        return KV_BYTES

    def compile_or_warm_up_model(self) -> Any:
        return CompilationTimes(0.0, 0.0)

    def execute_model(self, step: Any) -> Any:
        for finished in step.finished_req_ids:
            self.prompt_left.pop(finished, None)
        for new in step.scheduled_new_reqs:
            self.prompt_left[new.req_id] = len(new.prefill_token_ids) - new.num_computed_tokens
        sampled = []
        for request, tokens in step.num_scheduled_tokens.items():
            self.prompt_left[request] -= tokens
            word = random.randrange(FIRST_WORD, self.model_config.get_vocab_size())
            sampled.append([word] if self.prompt_left[request] <= 0 else [])
        if sampled:
            time.sleep(STEP_S + step.total_num_scheduled_tokens / TOKENS_PER_S)
        return ModelRunnerOutput(list(step.num_scheduled_tokens), sampled)

    def _nothing(self, *_args: object, **_options: object) -> None:
        pass

    load_model = initialize_from_config = reset_encoder_cache = _nothing
    get_kv_connector_handshake_metadata = _nothing
