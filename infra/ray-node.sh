#!/usr/bin/env bash
# Runs one node of a Ray pool in the foreground, until it is ended.
#   ray-node.sh head [OPTION…]         the head, which takes jobs on port 8265
#   ray-node.sh join HOST [OPTION…]    a node that joins the head on HOST
# Options go to `ray start`.
set -euo pipefail
case ${1:-} in
head) role=(--head --port=6379 --dashboard-host=0.0.0.0) && shift ;;
join) role=(--address="${2:?name the host of the head}:6379") && shift 2 ;;
*) echo "usage: ray-node.sh head|join HOST [OPTION…]" >&2 && exit 2 ;;
esac
: "${RAY_AUTH_TOKEN:?set it to one secret on every machine, such as the output of: openssl rand -hex 32}"
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_worker_niceness=0

# With no autoscaler, a run that needs more than the pool has is refused and not kept waiting.
[[ $* == *--autoscaling-config* ]] || export DANLU_FIXED_POOL=${DANLU_FIXED_POOL:-1}

# Even with usage statistics off, a head reports that they are off, and it probes cloud metadata
# addresses unless this file exists.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
export DO_NOT_TRACK=1 HF_HUB_DISABLE_TELEMETRY=1
[[ -e ~/ray_bootstrap_config.yaml ]] || echo '{}' >~/ray_bootstrap_config.yaml

# Only small JSON values pass through the object store, which would take 30% of the memory.
exec ray start "${role[@]}" --block --object-store-memory=200000000 "$@"
