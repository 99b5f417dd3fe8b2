import socket

import pytest


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """A wrong path in a test must fail it, and not start a real download."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **keywords):
        assert host in ("127.0.0.1", "localhost", None), f"the test tried to reach {host}"
        return resolve(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("polyprep.inputs.named.download._RETRY_SECONDS", (0, 0))
