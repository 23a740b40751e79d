"""SGLang's launcher with the stand-in GPU. Start it through rig.py."""

import os
import runpy

import no_kernels
import transfer

# At module level, because SGLang spawns its schedulers and each imports this file anew.
no_kernels.install()
transfer.install()
if os.environ.get("SPILLWAY_RIG_FORWARD") != "real":
    import device

    device.install()

if __name__ == "__main__":
    runpy.run_module("sglang.launch_server", run_name="__main__")
