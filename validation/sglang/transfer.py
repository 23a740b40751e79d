"""A stand-in for Mooncake's RDMA engine, whose copies succeed at once and move nothing.

SGLang's own `fake` backend is refused by prefill servers. With this one its bootstrap
server, handshake, KV reservation and abort paths run as they do in a real cluster.
"""

import os
import sys
from types import ModuleType


class TransferEngine:
    def get_rpc_port(self) -> int:
        # Nothing listens here: the number only makes the session's name unique.
        return 1024 + os.getpid() % 60_000

    def _succeed(self, *_args: object, **_options: object) -> int:
        return 0

    initialize = send_probe = _succeed
    register_memory = batch_register_memory = _succeed
    unregister_memory = batch_unregister_memory = _succeed
    transfer_sync_write = batch_transfer_sync_write = _succeed


def install() -> None:
    # The first token and the cached-token count must really arrive, so they go by socket.
    os.environ["SGLANG_MOONCAKE_SEND_AUX_TCP"] = "1"
    engine = ModuleType("mooncake.engine")
    vars(engine)["TransferEngine"] = TransferEngine
    sys.modules["mooncake"] = ModuleType("mooncake")
    sys.modules["mooncake.engine"] = engine
