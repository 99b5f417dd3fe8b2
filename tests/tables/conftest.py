import pytest


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes exactly as they are, and gives the path."""

    def save(name, contents):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return save
