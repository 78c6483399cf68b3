import json
import os
import secrets
import shutil
import socket
import subprocess
import time
import uuid

import pytest

from danlu.io.s3 import RetryingS3
from danlu.io.store import Store, filesystem
from tests.system.seaweed import start_idle

_KEY, _SECRET = "danlu-test", "a-secret-for-tests-only"


def _free_ports(count):
    """Ports that are free, as is each plus 10000, which SeaweedFS takes for gRPC.

    They differ from run to run, since it names sockets in /tmp after them: two servers with the
    same ports talk to each other, even from separate network namespaces.
    """
    candidates = (
        port
        for port in range(12000 + secrets.randbelow(9000), 22000)
        if not _is_listening(port) and not _is_listening(port + 10000)
    )
    return [next(candidates) for _ in range(count)]


# Not for the whole session: an idle SeaweedFS can begin to keep a core busy.
@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    """A real S3 server on loopback. The AWS variables point at it while it lasts."""
    if not shutil.which("weed"):
        if os.environ.get("CI"):
            pytest.fail("SeaweedFS's `weed` is not on the PATH")
        pytest.skip("needs SeaweedFS's `weed` on the PATH")
    folder = tmp_path_factory.mktemp("s3")
    credentials = [{"accessKey": _KEY, "secretKey": _SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    s3, master, volume, filer = _free_ports(4)
    flags = (
        "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none "
        "-master.volumeSizeLimitMB=64 -volume.max=500 -volume.preStopSeconds=0 -s3 "
        f"-s3.port={s3} -master.port={master} -volume.port={volume} -filer.port={filer} "
        "-s3.port.iceberg=0 -s3.config=identities.json"
    )
    server = start_idle(folder, lambda data: _start_weed(folder, data, flags, s3), _stop)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3}")
            patch.setenv("AWS_ACCESS_KEY_ID", _KEY)
            patch.setenv("AWS_SECRET_ACCESS_KEY", _SECRET)
            patch.setenv("DANLU_CACHE", str(folder / "node-cache"))
            RetryingS3.clear_instance_cache()
            yield _SECRET
    finally:
        _stop(server)


def _start_weed(folder, data, flags, port):
    with (folder / "log").open("ab") as log:
        server = subprocess.Popen(
            ["weed", "server", f"-dir={data}", *flags.split()], cwd=folder, stdout=log, stderr=log
        )
    deadline = time.monotonic() + 120
    while not _is_listening(port):
        if server.poll() is not None or time.monotonic() > deadline:
            _stop(server)
            pytest.fail(f"SeaweedFS did not start:\n{(folder / 'log').read_text()}")
        time.sleep(0.2)
    return server


def _stop(server):
    server.kill()
    server.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def s3_bucket(s3_server):
    """The URL of a new, empty bucket. Start engines after it, so that they inherit its keys."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    filesystem("s3://").call_s3("create_bucket", Bucket=name)
    _wait_until_readable(Store(f"s3://{name}"))
    return f"s3://{name}"


def _wait_until_readable(bucket):
    """SeaweedFS makes a bucket's volumes at its first write, and can serve them only later."""
    deadline = time.monotonic() + 120
    for number in range(30):
        while True:
            try:
                bucket.write(f"probe-{number}", b"x" * 4096)
                bucket.read(f"probe-{number}")
                break
            except Exception:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
        bucket.remove(f"probe-{number}")
