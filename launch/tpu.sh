#!/usr/bin/env bash
# Drives a Cloud TPU VM or pod from your own machine. See docs/launch.md.
set -euo pipefail

usage() {
  cat >&2 <<'END'
Usage: TPU_NAME=NAME TPU_ZONE=ZONE [TPU_TYPE=v5litepod-16] launch/tpu.sh [--dry-run] COMMAND
  create       create the TPU
  install      copy this checkout to every worker and install it
  run ARGS...  run `jcil train ARGS...` on every worker, once
  keep ARGS... create, install and run as often as pre-emption requires
  stop         make the run save and exit
  delete       delete the TPU
END
  exit 2
}

fail() { echo "tpu.sh: $*" >&2; exit 2; }

# Quotes each argument for the shell that ssh starts.
quote() { printf ' %q' "$@"; }

tpu() {
  local command=(gcloud compute tpus tpu-vm "$@" "--zone=$TPU_ZONE" --quiet)
  if $dry_run; then quote "${command[@]}" | cut -c2-; else "${command[@]}"; fi
}

on_workers() {
  # Without keep-alives, ssh would wait for ever on a machine that has vanished.
  tpu ssh "$TPU_NAME" --worker=all --ssh-flag=-oServerAliveInterval=30 "--command=$1"
}

runtime() {
  case $TPU_TYPE in
    v6e-*) echo v2-alpha-tpuv6e ;;
    v5p-*) echo v2-alpha-tpuv5 ;;
    v5litepod-*) echo v2-alpha-tpuv5-lite ;;
    *) echo tpu-ubuntu2204-base ;;
  esac
}

create() {
  local flags
  read -ra flags <<<"--accelerator-type=$TPU_TYPE --version=${TPU_RUNTIME:-$(runtime)} ${TPU_FLAGS---spot}"
  tpu create "$TPU_NAME" "${flags[@]}"
}

install() {
  local archive=$scratch/jcil.tar.gz unpack="tar -xzf ../jcil.tar.gz && bash launch/worker.sh install"
  tar -czf "$archive" -C "$(dirname "$0")/.." --exclude=__pycache__ pyproject.toml README.md jcil configs launch &&
    tpu scp "$archive" "$TPU_NAME:jcil.tar.gz" --worker=all &&
    on_workers "mkdir -p jcil-run && cd jcil-run && rm -rf build configs jcil launch && $unpack"
}

run() { on_workers "cd jcil-run && bash launch/worker.sh train$(quote "$@" --distributed)"; }

stop() { on_workers "cd jcil-run && bash launch/worker.sh stop"; }

delete() { tpu delete "$TPU_NAME"; }

# Prints nothing if there is no such TPU, and fails if gcloud cannot tell.
state() {
  tpu list '--format=value(name.basename(),state)' | awk -v name="$TPU_NAME" '$1 == name { print $2 }'
}

keep() {
  [[ " $* " =~ \ --workdir[=\ ]gs:// ]] || fail "a TPU's disk goes with it. Give --workdir gs://BUCKET/RUN."
  if $dry_run; then create && install && run "$@"; return; fi
  local installed=false failures=0 passing=0 waits=0 status
  while true; do
    case $(state || echo UNKNOWN) in
      READY)
        waits=0 status=0
        if ! $installed; then install && installed=true || status=1; fi
        if $installed; then run "$@" || status=$?; fi
        case $status in
          0 | 2) return "$status" ;; # Finished, or a mistake that no restart will mend.
          143) ;;                    # Told to stop, and saved.
          75) ((++passing < ${MAX_PASSING:-20})) || return 75 ;; # A fault of the network may pass.
          # A crash may come of losing another worker, so it gets a few more tries.
          *) ((++failures < ${MAX_FAILURES:-3})) || [[ $(state) != READY ]] || return "$status" ;;
        esac
        echo "tpu.sh: status $status; trying again." >&2
        ;;
      PREEMPTED | TERMINATED) delete && continue ;; # Such a TPU cannot be started again.
      "") installed=false failures=0 && create && continue ;;
    esac
    ((++waits <= ${MAX_WAITS:-120})) || { echo "tpu.sh: $TPU_NAME did not become ready." >&2; return 1; }
    sleep "${WAIT_SECONDS:-60}"
  done
}

dry_run=false
if [[ ${1-} == --dry-run ]]; then dry_run=true && shift; fi
[[ ${1-} =~ ^(create|install|run|keep|stop|delete)$ ]] || usage
[[ $# == 1 || $1 =~ run|keep ]] || fail "$1 takes no arguments, and --dry-run goes before it."
[[ ${TPU_NAME-} && ${TPU_ZONE-} ]] || fail "set TPU_NAME and TPU_ZONE."
[[ ${TPU_TYPE-} || ! $1 =~ create|keep ]] || fail "set TPU_TYPE, for instance to v5litepod-16."
scratch=$(mktemp -d)
farewell=
if [[ $1 == keep ]] && ! $dry_run; then farewell="A TPU is billed until it is deleted: launch/tpu.sh delete"; fi
trap 'rm -rf "$scratch"; [[ -z $farewell ]] || echo "tpu.sh: $farewell" >&2' EXIT
# Ctrl-C ends ssh, but does not reach the workers.
if [[ $1 =~ run|keep ]]; then trap 'stop; exit 130' INT; fi
"$@"
