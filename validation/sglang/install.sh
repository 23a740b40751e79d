#!/usr/bin/env bash
# Install pinned releases of SGLang and its routers, and write the rig's model folder.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
rig=${SPILLWAY_RIG_DIR:-$HOME/.cache/spillway-rig}
python=${PYTHON:-python3}
export UV_CACHE_DIR=$rig/uv-cache PYTHONDONTWRITEBYTECODE=1

if ! "$python" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))'; then
  echo "install.sh: the versions are pinned for Python 3.11; set PYTHON to one" >&2
  exit 1
fi

[ -x "$rig/uv/bin/pip" ] || "$python" -m venv "$rig/uv"
"$rig/uv/bin/pip" install --quiet uv==0.13.15
[ -x "$rig/sglang/bin/python" ] || "$python" -m venv --without-pip "$rig/sglang"
"$rig/uv/bin/uv" pip install --system-certs --quiet --python "$rig/sglang" --no-deps \
  --requirements "$here/requirements.txt"
"$rig/sglang/bin/python" "$here/make_model.py" "$rig/model"
echo "The SGLang rig is installed in $rig"
