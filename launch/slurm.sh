#!/usr/bin/env bash
# Runs `jcil train ARGS...` under Slurm, and requeues it when time runs out. See docs/launch.md.
#   sbatch --nodes=2 --gpus-per-node=4 --cpus-per-task=32 launch/slurm.sh ARGS...
#   launch/slurm.sh --dry-run ARGS...
#SBATCH --job-name=jcil
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

dry_run=false
if [[ ${1-} == --dry-run ]]; then dry_run=true && shift; fi
$dry_run || [[ ${SLURM_JOB_ID-} ]] || { echo "slurm.sh: submit this with sbatch, or give --dry-run." >&2; exit 2; }

# Naming the platform makes an old driver an error, rather than a slow run on the CPU that holds the GPUs.
train=(env "JAX_PLATFORMS=${JAX_PLATFORMS:-cuda,cpu}" jcil train "$@")
if ((${SLURM_JOB_NUM_NODES:-1} > 1)); then
  # Left to itself, JAX would give each node's one task only the first GPU.
  train=(env "JAX_LOCAL_DEVICE_IDS=$(seq -s, 0 $((${SLURM_GPUS_ON_NODE:-1} - 1)))" "${train[@]}" --distributed)
fi
# The first task to exit must not cut short the one that is still saving.
step=(srun --kill-on-bad-exit=0 --wait=240 "--cpus-per-task=${SLURM_CPUS_PER_TASK:-8}" "${train[@]}")
job=${SLURM_JOB_ID:-JOB}
if [[ ${SLURM_ARRAY_JOB_ID-} ]]; then job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID; fi

if $dry_run; then
  printf '%q ' "${step[@]}"
  printf '\nscontrol requeue %s  # after status 143\n' "$job"
  exit
fi

trap : TERM # Outlive a cancellation or pre-emption, so that the trainer can save.
for ((try = 1; ; try++)); do
  status=0
  "${step[@]}" || status=$?
  ((status == 75 && try < ${MAX_PASSING:-5})) || break # A fault of the network may pass.
  sleep "${WAIT_SECONDS:-60}"
done
# scancel gives status 143 too, but the job is then no longer running.
if ((status == 143 && ${SLURM_RESTART_COUNT:-0} < ${MAX_RESTARTS:-100})) &&
  [[ $(scontrol show job "$job") == *JobState=RUNNING* ]]; then
  scontrol requeue "$job"
fi
exit "$status"
