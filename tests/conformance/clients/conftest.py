"""Real clients against the trained model. They need no PyTorch, and may reach only the loopback."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

MODEL = Path(__file__).resolve().parents[3] / "models/tiny-glm"
LOOPBACK = {"127.0.0.1", "::1", "localhost", b"127.0.0.1", None}

_hub_home = tempfile.TemporaryDirectory()
os.environ.update(
    DO_NOT_TRACK="1",
    HF_DATASETS_OFFLINE="1",
    HF_HOME=_hub_home.name,
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_MODE="PRODUCTION",  # or it reads any .env file above it
)
for _name in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[_name]

_other_hosts = []


def _stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in LOOPBACK:
        _other_hosts.append(host)
        raise OSError(f"a client tried to reach {host}")


sys.addaudithook(_stay_on_loopback)


@pytest.fixture(autouse=True)
def no_client_phones_home():
    """A client may swallow the error above."""
    yield
    assert not _other_hosts


@pytest.fixture(scope="session")
def tiny_glm():
    return MODEL


@pytest.fixture(scope="session")
def key():
    return "a-test-key"


@pytest.fixture(scope="session")
def url(serve, key):
    with serve(MODEL, "--threads", 1, "--api-key", key, "--served-model-name", "tiny") as address:
        yield address
