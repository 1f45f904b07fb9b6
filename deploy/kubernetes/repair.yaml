# The slow path, which mostly waits. Leave it out for an app that has none.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vouchline-repair
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: vouchline, app.kubernetes.io/component: repair}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vouchline, app.kubernetes.io/component: repair}
    spec:
      containers:
        - name: vouchline
          args:
            - run
            - $(APP)
            - --only=repair
            - --concurrency=8
            - --kafka-config=/etc/vouchline/client.properties
            - --state-dir=/var/lib/vouchline/state
            - --metrics=0.0.0.0:9464
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 2Gi}
