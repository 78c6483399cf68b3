apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefect-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app: prefect-worker}
  template:
    metadata:
      labels: {app: prefect-worker}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"} # it holds the runs
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: worker
          image: danlu-cpu
          args:
            - sh
            - -c
            - danlu serve /recipes/*.yaml --work-pool danlu && exec prefect worker start --pool danlu
          envFrom:
            - secretRef: {name: danlu-s3}
            - secretRef: {name: danlu-prefect}
          env:
            - {name: DANLU_CACHE_GB, value: "8"}
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: danlu-ray, key: auth_token}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: "2", memory: 8Gi, ephemeral-storage: 16Gi}
            limits: {memory: 8Gi}
          volumeMounts: [{name: recipes, mountPath: /recipes, readOnly: true}]
      volumes: [{name: recipes, configMap: {name: danlu-recipes}}]
