# The DuckDB file. One process writes it, so the old pod ends before the new one starts.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vouchline-sink
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: vouchline, app.kubernetes.io/component: sink}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vouchline, app.kubernetes.io/component: sink}
    spec:
      containers:
        - name: vouchline
          args:
            - run
            - $(APP)
            - --only=sink
            - --store=/store/vouchline.duckdb
            - --kafka-config=/etc/vouchline/client.properties
            - --state-dir=/var/lib/vouchline/state
            - --metrics=0.0.0.0:9464
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: store, mountPath: /store}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: vouchline-store}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: vouchline-store
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
