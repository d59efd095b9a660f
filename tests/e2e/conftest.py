import pytest
from calling import TINY, served
from scripted_model import write_scripted_model


@pytest.fixture(scope="session")
def scripted_file(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("scripted") / "scripted.gguf")


@pytest.fixture(scope="session")
def scripted(scripted_file):
    with served("-m", scripted_file, "-c", 4096, "--temp", 0, "--alias", "scripted") as web:
        yield web


@pytest.fixture(scope="session")
def tiny():
    with served("-m", TINY, "-c", 8192, "--metrics") as web:
        yield web
