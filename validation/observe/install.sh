#!/usr/bin/env bash
# Install a pinned LiteLLM proxy and Debian's Prometheus beside the SGLang and vLLM rigs.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
rig=${SPILLWAY_RIG_DIR:-$HOME/.cache/spillway-rig}
export UV_CACHE_DIR=$rig/uv-cache

"$here/../vllm/install.sh"
[ -x "$rig/bin/prometheus" ] || "$here/../../.ci/install"
[ -x "$rig/litellm/bin/python" ] || "${PYTHON:-python3}" -m venv --without-pip "$rig/litellm"
"$rig/uv/bin/uv" pip install --system-certs --quiet --python "$rig/litellm" --no-deps \
  --requirements "$here/requirements.txt"
echo "LiteLLM is installed in $rig"
