"""Time the participant level beside N4 and antsRegistrationSyN[a] at their defaults.

python -m benchmarks.participant_level DATA_DIR
"""

import argparse
import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

from brainage_bidsapp.cli.environment import prepare_environment

prepare_environment(threads=1)

import ants  # noqa: E402
import nibabel as nib  # noqa: E402
import numpy as np  # noqa: E402
import psutil  # noqa: E402
from nibabel.processing import conform  # noqa: E402

from brainage_bidsapp.dataset.names import ScanName  # noqa: E402
from brainage_bidsapp.imaging.registration import register  # noqa: E402
from brainage_bidsapp.imaging.volume import read_volume  # noqa: E402
from tests.commands import command_line  # noqa: E402
from tests.scans import add_scan, new_dataset  # noqa: E402

SCANS = 4
PEOPLE = 1000


def timed(*arguments):
    """CPU seconds of the whole process tree, wall seconds, and its largest process in GB."""
    start = time.perf_counter()
    command = subprocess.Popen(
        command_line("brainage-bidsapp", *arguments),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    root, cpu_s, peak_kb = psutil.Process(command.pid), 0.0, 0
    # The fork server is never waited for, so the kernel's totals would leave out all the workers.
    while command.poll() is None:
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            tree = [root, *root.children(recursive=True)]
            cpu_s = max(cpu_s, sum(sum(process.cpu_times()[:4]) for process in tree))
            for process in tree:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak_kb = max(peak_kb, int(status.split("VmHWM:")[1].split()[0]))
        time.sleep(0.03)
    if command.returncode:
        raise SystemExit(f"{arguments} ended with {command.returncode}")
    return cpu_s, time.perf_counter() - start, peak_kb / 2**20


def baseline(scan, mask, template, folder):
    """CPU seconds of both steps, and how our registration of the same brain compares."""
    start = time.process_time()
    corrected = ants.n4_bias_field_correction(ants.image_read(str(scan)))
    n4_s = time.process_time() - start
    brain = corrected * corrected.new_image_like(ants.image_read(str(mask)).numpy())
    fit = ants.registration(
        ants.image_read(str(template)), brain, "antsRegistrationSyN[a]", outprefix=f"{folder}/ants_"
    )
    total_s = time.process_time() - start
    ants.image_write(brain, f"{folder}/brain.nii")
    ants.image_write(fit["warpedmovout"], f"{folder}/theirs.nii")
    fixed, moving, theirs = map(
        read_volume, (template, f"{folder}/brain.nii", f"{folder}/theirs.nii")
    )
    mapping = register(fixed, moving)
    points, flip = fixed.grid.points_mm(fixed.data > 0)[::999], np.array([-1, -1, 1])
    transform = ants.read_transform(fit["fwdtransforms"][0])
    landed = np.array([transform.apply_to_point(point * flip) for point in points]) * flip
    apart_mm = np.linalg.norm(landed - nib.affines.apply_affine(mapping, points), axis=1).mean()
    images = [fixed.data, theirs.data, moving.resample(fixed.grid, mapping).data]
    r = np.corrcoef([image.ravel() for image in images])
    print(f"N4 {n4_s:.0f} + antsRegistrationSyN[a] {total_s - n4_s:.0f} CPU s")
    print(f"Our affine: {apart_mm:.2f} mm from it; images correlate {r[1, 2]:.3f}")
    print(f"Correlation with the template: ours {r[0, 2]:.4f}, ANTs {r[0, 1]:.4f}")
    return total_s


def enigma(data_dir, folder):
    bids, recon = new_dataset(folder / "people"), folder / "recon"
    recon.mkdir()
    for number in range(PEOPLE):
        (recon / f"sub-{number}").symlink_to(data_dir / "freesurfer" / "sub-JUK02")
    lines = ["participant_id\tsex", *(f"sub-{number}\tM" for number in range(PEOPLE))]
    (bids / "participants.tsv").write_text("\n".join(lines))
    options = ["--models", "enigma", "--freesurfer-dir", recon]
    cpu_s, wall_s, _ = timed(bids, folder / "enigma", "participant", *options)
    print(f"ENIGMA, {PEOPLE} people with reports: {cpu_s:.0f} CPU s, {wall_s:.0f} s wall")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    data_dir = parser.parse_args().data_dir.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bids, out = new_dataset(folder / "bids"), folder / "out"
        sources = sorted((data_dir / "bids" / "ds000011").glob("sub-*/anat/*.nii.gz"))[:SCANS]
        scans = [  # whole heads, resampled to 256 cubed at 1 mm
            add_scan(bids, f"sub-{number}", conform(nib.load(source), order=1))
            for number, source in enumerate(sources)
        ]
        print(f"--help: {min(timed('--help')[1] for _ in range(3)):.2f} s wall")
        run = (bids, out, "participant", "--models", "morphometry", "--nprocs", "1")
        cpu_s, _, peak_gb = timed(*run)
        print(f"morphometry: {cpu_s / SCANS:.1f} CPU s a scan over {SCANS}, {peak_gb:.2f} GB")
        print(f"Second run: {timed(*run)[1]:.1f} s wall")
        enigma(data_dir, folder)
        template = next((data_dir / "templates").glob("*_T1w.nii.gz"))
        mask = ScanName("sub-0").path(out, "desc-brain_mask.nii.gz")
        baseline_s = baseline(scans[0], mask, template, folder)
        print(f"Baseline over ours: {baseline_s / (cpu_s / SCANS):.1f} times")


if __name__ == "__main__":
    main()
