#!/usr/bin/env bash
# Runs `jcil train ARGS...` on this machine's GPUs: one process drives them all. See docs/launch.md.
#   [GPUS=0,1] launch/gpus.sh [--dry-run] ARGS...
set -euo pipefail

dry_run=false
if [[ ${1-} == --dry-run ]]; then dry_run=true && shift; fi
# Naming the platform makes a missing or broken CUDA plugin an error, rather than a slow run on the CPU.
command=(env "JAX_PLATFORMS=cuda,cpu" ${GPUS:+"CUDA_VISIBLE_DEVICES=$GPUS"} jcil train "$@")
$dry_run || exec "${command[@]}"
printf '%q ' "${command[@]}"
echo
