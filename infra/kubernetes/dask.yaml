apiVersion: v1
kind: Service
metadata:
  name: dask-scheduler
spec:
  selector: {app: dask-scheduler}
  ports: [{name: tcp, port: 8786}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: dask-scheduler}
  template:
    metadata:
      labels: {app: dask-scheduler}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"} # it holds the tasks
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # Dask would read DASK_SCHEDULER_PORT as a setting
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: scheduler
          image: danlu-cpu
          args: [dask, scheduler, --no-dashboard]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe:
            tcpSocket: {port: 8786}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-worker
spec:
  replicas: 16
  selector:
    matchLabels: {app: dask-worker}
  template:
    metadata:
      labels: {app: dask-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: worker
          image: danlu-cpu
          args: [dask, worker, "tcp://dask-scheduler:8786", --nthreads=1, --memory-limit=4GB]
          envFrom: [secretRef: {name: danlu-s3}]
          env: [{name: TOKENIZERS_PARALLELISM, value: "false"}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: "1", memory: 4Gi, ephemeral-storage: 8Gi}
            limits: {memory: 4Gi}
