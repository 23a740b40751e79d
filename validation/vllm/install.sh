#!/usr/bin/env bash
# Install a pinned vLLM beside the SGLang rig, whose uv and model folder it uses.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
rig=${SPILLWAY_RIG_DIR:-$HOME/.cache/spillway-rig}
export UV_CACHE_DIR=$rig/uv-cache

"$here/../sglang/install.sh"
[ -x "$rig/vllm/bin/python" ] || "${PYTHON:-python3}" -m venv --without-pip "$rig/vllm"
"$rig/uv/bin/uv" pip install --system-certs --quiet --python "$rig/vllm" --no-deps \
  --requirements "$here/requirements.txt"
echo "vLLM is installed in $rig"
