"""A team's services on nine hosts, started by the commands that docs/clusters.md gives."""

import json
import secrets
import uuid
from pathlib import Path

import httpx

from danlu.io.store import Store, filesystem
from danlu.privacy import NO_TELEMETRY
from tests.command import Ran
from tests.system.cluster import faulty_proxy
from tests.system.cluster.hosts import SCRATCH, Network, kill, sh, wait_until
from tests.system.seaweed import start_idle

HOSTS = ("s3", "prefect", "head", "ray-a", "ray-b", "scheduler", "dask-a", "dask-b", "desk")
COMPUTE = {"dask": "tls://scheduler:8786", "ray": "http://head:8265", "workers": 2}
KEYS = {"AWS_ACCESS_KEY_ID": secrets.token_hex(8), "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}

_RAY_NODE = Path(__file__).parents[3] / "infra/ray-node.sh"
_TOKEN, _PASSWORD = secrets.token_hex(16), secrets.token_hex(8)
_AS_NOBODY = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
_RAY_IS_UP = "Ray runtime started"
_TLS = "DASK_DISTRIBUTED__COMM__TLS__"
_ENVIRONMENT = {
    **NO_TELEMETRY,
    **KEYS,
    "AWS_ENDPOINT_URL": f"http://s3:{faulty_proxy.LISTENS}",
    "AWS_EC2_METADATA_DISABLED": "true",
    "PREFECT_API_URL": "http://prefect:4200/api",
    "PREFECT_API_AUTH_STRING": f"danlu:{_PASSWORD}",
    "RAY_AUTH_TOKEN": _TOKEN,
    "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
    f"{_TLS}CA_FILE": f"{SCRATCH}/dask.pem",
    **{f"{_TLS}{role}__CERT": f"{SCRATCH}/dask.pem" for role in ("SCHEDULER", "WORKER", "CLIENT")},
    # Nine hosts share two cores.
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "RAY_enable_metrics_collection": "0",
    "RAY_raylet_start_wait_time_s": "90",
    "RAY_worker_register_timeout_seconds": "300",
    "OMP_WAIT_POLICY": "PASSIVE",
}


def postgres_programs():
    return max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


class Deployment(Network):
    def __init__(self, folder):
        super().__init__(folder, HOSTS, _ENVIRONMENT)
        self.s3, self.desk = self.hosts["s3"], self.hosts["desk"]
        self.endpoint = f"http://{self.s3.address}:{faulty_proxy.SERVER}"  # with no faults
        self.prefect = httpx.Client(
            base_url=f"http://{self.addresses['prefect']}:4200/api",
            auth=("danlu", _PASSWORD),
            timeout=60,
            trust_env=False,
        )
        self.ray = httpx.Client(
            base_url=f"http://{self.addresses['head']}:8265/api",
            headers={"Authorization": f"Bearer {_TOKEN}"},
            timeout=60,
            trust_env=False,
        )

    def start(self):
        # Ray first and alone: a node gives up if its agents take 15 s to start.
        self._start_ray_node("head", "head", "--num-cpus=0")
        self.hosts["head"].wait_for_log(_RAY_IS_UP)
        self._start_workers("ray-a", "ray-b")
        self._start_s3()
        self._start_postgres()
        self.start_prefect()
        self._start_dask_scheduler()
        self._start_workers("dask-a", "dask-b")
        self.hosts["prefect"].wait_for_port(4200)
        filesystem("s3://").call_s3("create_bucket", Bucket="danlu")

    def _start_s3(self):
        self.fault()
        flags = (
            "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none "
            "-master.volumeSizeLimitMB=1024 -volume.max=0 "
            "-s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0"
        )

        def start(data):
            server = self.s3.start("weed", "server", f"-dir={data}", *flags.split())
            self.s3.wait_for_port(faulty_proxy.SERVER)
            return server

        start_idle(self.s3.disk, start, kill)
        self.s3.start("python", faulty_proxy.__file__)

    def _start_postgres(self):
        host, programs = self.hosts["prefect"], postgres_programs()
        host.run(
            *_AS_NOBODY,
            programs / "initdb",
            "--username=prefect",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-sync",
            "database",
        )
        host.run(
            *_AS_NOBODY,
            programs / "pg_ctl",
            "start",
            "--pgdata=database",
            f"--options=-k {SCRATCH}",
        )

    def start_prefect(self):
        self._prefect_server = self.hosts["prefect"].start(
            *("prefect", "server", "start", "--host=0.0.0.0", "--no-ui"),
            PREFECT_SERVER_DATABASE_CONNECTION_URL="postgresql+asyncpg://prefect@127.0.0.1/postgres",
            PREFECT_SERVER_API_AUTH_STRING=f"danlu:{_PASSWORD}",
        )

    def kill_prefect(self):
        kill(self._prefect_server)

    def _start_dask_scheduler(self):
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=dask -keyout - -out -"
        certificate = sh("openssl", *request.split())
        for name in ("scheduler", "dask-a", "dask-b", "desk"):
            (self.hosts[name].disk / "dask.pem").write_text(certificate)
        self.hosts["scheduler"].start(
            "dask", "scheduler", "--protocol=tls", "--host=scheduler", "--no-dashboard"
        )

    def _start_ray_node(self, name, *words):
        self.hosts[name].start(_RAY_NODE, *words, f"--node-ip-address={self.addresses[name]}")

    def _start_workers(self, *names):
        """Returns once they have joined."""
        hosts = [self.hosts[name] for name in names]
        for host in hosts:
            host.log.write_text("")
            if host.name.startswith("dask"):
                host.start("dask", "worker", COMPUTE["dask"], "--nthreads=1", "--no-dashboard")
            else:
                self._start_ray_node(host.name, "join", "head", "--num-cpus=1")
        for host in hosts:
            host.wait_for_log("Registered to" if host.name.startswith("dask") else _RAY_IS_UP)

    def replace(self, name):
        self.hosts[name].crash()
        self.hosts[name].boot()
        self._start_workers(name)

    def fault(self, **fault):
        Store(str(self.s3.disk)).write_json("fault.json", fault)
        for sign in ("held", "refused"):
            (self.s3.disk / sign).unlink(missing_ok=True)

    def wait_until_held(self, run=None):
        """The host whose request is being held."""
        held = self.s3.disk / "held"

        def sender():
            assert run is None or run.process.poll() is None, run.finish().stderr
            return held.exists() and held.read_text().partition("\n")[0]

        address = wait_until(sender, "a request to hold")
        return next(host for host in self.hosts.values() if host.address == address)

    def ray_jobs(self, kind):
        jobs = self.ray.get("/jobs/").raise_for_status().json()
        return [job for job in jobs if (job["submission_id"] or "").startswith(f"danlu-{kind}-")]

    def write_recipe(self, recipe):
        (self.desk.disk / f"{recipe['name']}.yaml").write_text(json.dumps(recipe))
        return f"{SCRATCH}/{recipe['name']}.yaml"

    def danlu(self, *words, **environment):
        return Command(self.desk, words, environment)


class Command:
    """`danlu … --json`, running on a host."""

    def __init__(self, host, words, environment):
        self._errors = host.log.with_name(f"command-{uuid.uuid4().hex[:6]}.log")
        self._output = self._errors.with_suffix(".json")
        with self._errors.open("wb") as errors, self._output.open("wb") as output:
            self.process = host.start(
                "danlu", *words, "--json", stdout=output, stderr=errors, **environment
            )

    def has_said(self, text):
        assert self.process.poll() is None, self._errors.read_text()
        return text in self._errors.read_text()

    def finish(self):
        return Ran(self.process.wait(900), self._output.read_text(), self._errors.read_text())

    def result(self):
        ran = self.finish()
        assert ran.status == 0, ran.stderr + ran.stdout
        return ran.json
