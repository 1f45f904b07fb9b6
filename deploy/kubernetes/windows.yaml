# Drift and calibration. Its one partition has work for one pod, and its state is in Kafka.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vouchline-windows
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: vouchline, app.kubernetes.io/component: windows}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vouchline, app.kubernetes.io/component: windows}
    spec:
      containers:
        - name: vouchline
          args:
            - run
            - $(APP)
            - --only=windows
            - --kafka-config=/etc/vouchline/client.properties
            - --state-dir=/var/lib/vouchline/state
            - --metrics=0.0.0.0:9464
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
