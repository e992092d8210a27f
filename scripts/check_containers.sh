#!/usr/bin/env bash
# Usage: check_containers.sh SCAN FOLDER [BUILD OPTION...]
# Builds both images, runs both levels on SCAN (.nii.gz) in each with the network off, and compares
# the ages with those of the brainage-bidsapp on the PATH. FOLDER is new, and keeps the SIF.
# ENGINE is docker (the default) or podman; RUN_OPTIONS go to its "run".
set -euo pipefail

scan=$(realpath --canonicalize-existing "$1")
mkdir "$2"
folder=$(realpath "$2")
shift 2
source=$(realpath "$(dirname "$0")/..")
engine=${ENGINE:-docker} image=brainage-bidsapp sif=$folder/brainage-bidsapp.sif
read -ra run_options <<<"${RUN_OPTIONS:-}"

"$engine" build --tag "$image" "$@" "$source"
cd "$folder"
"$engine" save --output brainage-bidsapp.tar "$image"
apptainer build "$sif" "$source/singularity.def"
rm brainage-bidsapp.tar

mkdir -p bids/sub-01/anat docker apptainer scratch locked
cp "$scan" bids/sub-01/anat/sub-01_T1w.nii.gz
echo '{"Name": "One scan", "BIDSVersion": "1.10.0"}' >bids/dataset_description.json
printf 'participant_id\tage\nsub-01\t40\n' >bids/participants.tsv
chmod -R a+rX bids
chmod a-w locked

# Root stands in for a user whom the image does not know.
user=$(id -u):$(id -g)
if [ "$user" = 0:0 ]; then
    user=4321:4321
    chown "$user" docker
fi
contained=("$engine" run --rm --network none --read-only --user "$user" "${run_options[@]}")
contained+=(--volume "$folder/bids:/bids:ro")
for level in participant group; do
    options=("$level" --models morphometry --nprocs 1)
    brainage-bidsapp bids native "${options[@]}"
    "${contained[@]}" --volume "$folder/docker:/out" "$image" /bids /out "${options[@]}"
    apptainer run --cleanenv --containall --no-privs --workdir scratch --net --network none \
        --bind bids:/bids:ro,apptainer:/out "$sif" /bids /out "${options[@]}"
done
python "$source/scripts/compare_ages.py" native docker apptainer

echo "Checking who owns the output, an unwritable output, the extras and the help."
test -z "$(find docker ! -uid "${user%:*}")$(find apptainer ! -uid "$(id -u)")"
status=0
"${contained[@]}" --volume "$folder/locked:/out" "$image" /bids /out participant || status=$?
test $status = 73
"${contained[@]}" --entrypoint python "$image" -c '
from brainage_bidsapp.cli.environment import prepare_environment
prepare_environment(threads=1)
import monai, tensorflow, tf_keras, torch
print("MONAI", monai.__version__, "TensorFlow", tensorflow.__version__, "torch", torch.__version__)'
apptainer run-help "$sif" | grep participant

echo "Image: $(($("$engine" image inspect --format '{{.Size}}' "$image") / 1000000)) MB"
echo "SIF: $(($(stat --format %s "$sif") / 1000000)) MB"
