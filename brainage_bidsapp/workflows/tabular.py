"""The rows that need no image, and so no process of their own."""

from dataclasses import replace

from brainage_bidsapp.core.status import Status
from brainage_bidsapp.dataset.demographics import Demographics
from brainage_bidsapp.models.record import Model, Prediction, Preparation, Prepared, Runtime
from brainage_bidsapp.workflows import derivatives
from brainage_bidsapp.workflows.outcomes import NoAge, attempt, store
from brainage_bidsapp.workflows.plan import Target, Work, stored_results
from brainage_bidsapp.workflows.settings import ParticipantSettings


def settle(work: Work, settings: ParticipantSettings, demographics: Demographics) -> Work:
    """Clear away what a changed scan has outdated, store those rows, and return the other work."""
    stored = stored_results(work.target.name, settings.output_dir)
    if any(row.source_sha256 != work.source_sha256 for row in stored):
        derivatives.remove_all(work.target.name, settings.output_dir)
    outcomes = {
        model.name: outcome
        for model in (task.chosen.model for task in work.tasks)
        if (outcome := _outcome(work.target, model, settings.runtime, demographics))
    }
    if outcomes:
        store(work, outcomes, settings)
    return replace(work, tasks=tuple(t for t in work.tasks if t.chosen.model.name not in outcomes))


def _outcome(
    target: Target, model: Model, runtime: Runtime, demographics: Demographics
) -> Prediction | NoAge | None:
    if not model.preparation.needs_freesurfer:
        return None if target.scan else NoAge("There is no T1w scan.", Status.SKIPPED)
    if (visit := target.visit) is None:
        reason = "No FreeSurfer output belongs here. A visit's output goes with its first scan."
        return NoAge(reason, Status.SKIPPED)
    if model.preparation is not Preparation.FREESURFER_STATS:
        return None
    return attempt(
        lambda: model.predict(
            Prepared(path=visit.folder, sex=demographics.sex(target.name)), runtime
        )
    )
