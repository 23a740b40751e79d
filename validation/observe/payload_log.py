"""A LiteLLM callback that appends each call's StandardLoggingPayload to $PAYLOAD_LOG."""

import json
import os
from typing import Any

from litellm.integrations.custom_logger import CustomLogger


def append(payload: object) -> None:
    with open(os.environ["PAYLOAD_LOG"], "a") as log:
        log.write(json.dumps(payload, default=str) + "\n")


class PayloadLog(CustomLogger):
    async def async_log_success_event(self, kwargs: dict[str, Any], *_: Any, **__: Any) -> None:
        if payload := kwargs.get("standard_logging_object"):
            append(payload)

    async_log_failure_event = async_log_success_event


logger = PayloadLog()
