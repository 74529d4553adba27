#!/usr/bin/env bash
# What tpu.sh runs on each worker, in its copy of the checkout: install, train ARGS... or stop.
set -euo pipefail

install() {
  if [[ ! -x .venv/bin/pip ]]; then
    # The TPU images' own Python is too old, so uv fetches one.
    python3 -m pip install --quiet --upgrade --target .uv uv
    .uv/bin/uv venv --clear --seed --python 3.14 .venv
  fi
  .venv/bin/pip install --quiet ".[tpu]"
}

# A trainer holds the lock while it lives, so the id of one that has ended is never signalled.
stop() {
  flock --nonblock train.lock true && return
  kill -TERM "$(<train.pid)" || true
  flock --wait 300 train.lock true || { kill -KILL "$(<train.pid)" && flock train.lock true; }
}

train() {
  stop # A trainer that outlived its connection still holds the TPU.
  exec 9>train.lock
  flock 9
  echo $$ >train.pid
  exec .venv/bin/jcil train "$@"
}

"$@"
