#!/usr/bin/env bash
# Install pinned releases of the other tools, each in its own environment, and a tokenizer for them.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
rig=${SPILLWAY_RIG_DIR:-$HOME/.cache/spillway-rig}
export UV_CACHE_DIR=$rig/uv-cache

[ -x "$rig/uv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$rig/uv"
[ -x "$rig/uv/bin/uv" ] || "$rig/uv/bin/pip" install --quiet uv==0.13.15

# uv looks for each Python on PATH, where pyenv shows only the chosen one.
if command -v pyenv >/dev/null; then
  for folder in "$(pyenv root)"/versions/3.1[12]*/bin; do PATH=$PATH:$folder; done
fi

install() {
  local venv=$rig/peers/$1 pins=$here/requirements/$1.txt
  cmp -s "$pins" "$venv/installed.txt" && return
  echo "Installing $1" >&2
  [ -x "$venv/bin/python" ] || "$rig/uv/bin/uv" venv --quiet --python "$2" "$venv"
  "$rig/uv/bin/uv" pip install --system-certs --quiet --python "$venv" --no-deps --requirements "$pins"
  cp "$pins" "$venv/installed.txt"
}
install aiperf 3.11
install guidellm 3.11
install inference-perf 3.12
install kvcache-simulator 3.11
install aiconfigurator 3.11

for file in config.json tokenizer.json tokenizer_config.json; do
  [ -f "$rig/peers/tokenizer/$file" ] ||
    "$rig/peers/guidellm/bin/hf" download openai-community/gpt2 "$file" --quiet --local-dir "$rig/peers/tokenizer"
done
