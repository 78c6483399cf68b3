apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token, secretName: danlu-ray}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 600 # long enough to keep the nodes from training to evaluation
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  headGroupSpec:
    # Only small JSON values pass through the object store, which would take 30% of the memory.
    rayStartParams: {num-cpus: "0", object-store-memory: "200000000", disable-usage-stats: "true"}
    template:
      metadata:
        # Or the node autoscaler may move the head to save a node, which ends every job.
        annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
      spec:
        securityContext: {runAsNonRoot: true, runAsUser: 1000}
        containers:
          - name: ray-head
            image: danlu-cpu
            envFrom: [secretRef: {name: danlu-s3}]
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
            resources:
              requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 10Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: v100
      replicas: 0
      minReplicas: 0
      maxReplicas: 128 # of eight cards each
      rayStartParams:
        # Stated, since the autoscaler must know a node's cards before it starts one.
        resources: '"{\"accelerator_type:V100\": 1}"'
        object-store-memory: "200000000"
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          # GKE's label, or that of NVIDIA's GPU feature discovery. To start from zero, a node
          # group must declare the label itself: discovery runs only on nodes that are up.
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: cloud.google.com/gke-accelerator, operator: In, values: [nvidia-tesla-v100]}
                  - matchExpressions:
                      - {key: nvidia.com/gpu.family, operator: In, values: [volta]}
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers:
            - name: ray-worker
              image: danlu-cuda
              envFrom: [secretRef: {name: danlu-s3}]
              env:
                - {name: DANLU_CACHE, value: /cache}
                - {name: DANLU_CACHE_GB, value: "20"}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              resources:
                # The cache, and as much again for checkpoints, compiled kernels and logs. A pod that
                # uses more disk than it asked for is the first to be evicted.
                requests: {cpu: "32", memory: 200Gi, nvidia.com/gpu: 8, ephemeral-storage: 40Gi}
                limits: {cpu: "32", memory: 200Gi, nvidia.com/gpu: 8}
              volumeMounts: [{name: cache, mountPath: /cache}]
          volumes: [{name: cache, emptyDir: {}}]
