#!/usr/bin/env bash
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=12:00:00
set -euo pipefail

usage() {
    cat <<'TEXT'
Usage: slurm.sh [--tasks N] [--image SIF] [--sbatch OPTION]... BIDS_DIR OUTPUT_DIR
                [PARTICIPANT OPTION...] [-- GROUP OPTION...]

Submits a job array that shares out the participants, and a group job that follows it even if
some tasks fail. Run it directly, not with sbatch.

  --tasks N        the array's size (default: 100, or the number of sub-* folders if that is less)
  --image SIF      run in this image, not the brainage-bidsapp on the PATH
  --sbatch OPTION  for both jobs, such as --sbatch --partition=long; repeatable
TEXT
}

fail() {
    echo "Error: $1" >&2
    exit 64
}

# What each job runs: IMAGE SHARES BIDS_DIR OUTPUT_DIR LEVEL [OPTION...]
run_job() {
    local image=$1 shares=$2 bids=$3 out=$4 level=$5 app=(brainage-bidsapp) own=()
    shift 5
    if [ "$level" = participant ]; then
        own=(--share "$SLURM_ARRAY_TASK_ID/$shares")
    fi
    if [ -n "$image" ]; then
        local scratch=${TMPDIR:-/tmp} name
        app=("$(command -v apptainer || echo singularity)" run --cleanenv)
        app+=(--bind "$bids:$bids:ro" --bind "$out" --bind "$scratch" --env "TMPDIR=$scratch")
        # --cleanenv would hide what the job was granted.
        for name in SLURM_CPUS_PER_TASK SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU CUDA_VISIBLE_DEVICES; do
            if [ -n "${!name:-}" ]; then app+=(--env "$name=${!name}"); fi
        done
        if [ -n "${SLURM_JOB_GPUS:-}" ]; then app+=(--nv); fi
        app+=("$image")
    fi
    exec "${app[@]}" "$bids" "$out" "$level" "${own[@]}" "$@"
}

tasks='' image='' sbatch_options=()
while [[ ${1:-} == -* ]]; do
    case $1 in
    --job) shift && run_job "$@" ;;
    --tasks) tasks=${2:-} ;;
    --image) image=$(realpath --canonicalize-existing -- "${2:-}") ;;
    --sbatch) sbatch_options+=("${2:-}") ;;
    -h | --help) usage && exit ;;
    *) fail "unknown option $1. Options of brainage-bidsapp go after OUTPUT_DIR." ;;
    esac
    shift 2 || fail "$1 needs a value."
done
if [ $# -lt 2 ]; then
    usage >&2
    exit 64
fi
[ -d "$1" ] || fail "$1 is not a folder."
bids=$(realpath -- "$1") out=$(realpath --canonicalize-missing -- "$2")
shift 2
if [[ $out/ == "$bids"/* && $out/ != "$bids"/derivatives/* ]]; then
    fail "$out would write into the input data set."
fi
[ -n "$image" ] || command -v brainage-bidsapp >/dev/null ||
    fail "brainage-bidsapp is not on the PATH. Activate its environment, or give --image."
participant_options=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
    participant_options+=("$1")
    shift
done
shift || true
if [ -z "$tasks" ]; then
    tasks=$(find "$bids" -mindepth 1 -maxdepth 1 -name 'sub-*' | wc -l)
    tasks=$((tasks > 100 ? 100 : tasks < 1 ? 1 : tasks))
fi
[[ $tasks =~ ^[1-9][0-9]*$ ]] || fail "--tasks must be a whole number above 0."

mkdir -p "$out/logs"
logs=${out//%/%%}/logs
job=("${BASH_SOURCE[0]}" --job "$image" "$tasks" "$bids" "$out")
array=$(sbatch --parsable --job-name=brainage --output="$logs/slurm-%A_%a.out" \
    --array="1-$tasks" "${sbatch_options[@]}" "${job[@]}" participant "${participant_options[@]}")
array=${array%%;*}
echo "Participant level: job $array, in $tasks tasks."
# The dependency comes last, so that one given for the array does not replace it.
group=$(sbatch --parsable --job-name=brainage-group --output="$logs/slurm-%j.out" \
    "${sbatch_options[@]}" --dependency="afterany:$array" "${job[@]}" group "$@")
echo "Group level: job ${group%%;*}. It lists who is missing or failed in $out/group/rerun.tsv"
