"""The environment of Ray's processes. Ray and PyTorch read these variables when imported."""

import os

from danlu.storage.node_cache import cache_folder

START_TIMEOUT = "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S"

_STAY_LOCAL = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray finds its address by a socket to 8.8.8.8
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
_EVERYWHERE = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # a check sees the cards without waiting for one
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or Ray starts its workers through `uv run`
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
}
# For machines that are busy with other work. The user's own values win.
_TRAINING_DEFAULTS = {
    "GOMP_SPINCOUNT": "3000",  # a thread that spins for long holds up the one that it waits for
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    START_TIMEOUT: "600",
}
_NODE_DEFAULTS = {
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other process starves the training
    "RAY_worker_register_timeout_seconds": "300",
}


def job_environment() -> dict[str, str]:
    """No secret is among them: a cluster shows a job's variables to all its users."""
    return _unless_set(_TRAINING_DEFAULTS) | _EVERYWHERE


def local_environment() -> dict[str, str]:
    folders = {"DANLU_CACHE": str(cache_folder()), "TMPDIR": "{folder}"}
    return job_environment() | _unless_set(_NODE_DEFAULTS) | _STAY_LOCAL | folders


def _unless_set(defaults: dict[str, str]) -> dict[str, str]:
    return {name: os.environ.get(name, value) for name, value in defaults.items()}
