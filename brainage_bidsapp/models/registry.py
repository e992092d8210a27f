"""The models that have a name."""

from brainage_bidsapp.models import brainagenext, deepbrainnet, enigma, pyment
from brainage_bidsapp.models.record import Model


def known_models() -> dict[str, Model]:
    """Cheap to call: a model imports its network only when it predicts."""
    models: list[Model] = [
        brainagenext.MODEL,
        pyment.MODEL,
        pyment.FREESURFER_MODEL,
        deepbrainnet.MODEL,
        enigma.MODEL,
    ]
    return {model.name: model for model in models}
