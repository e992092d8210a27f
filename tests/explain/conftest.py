import pytest

from tests import standins


@pytest.fixture(scope="session")
def models_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standins")
    standins.write_pyment_without_keras(folder)
    standins.write_brainagenext(folder)
    return folder
