# The four fast stages. Scale it up to one pod per partition.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vouchline-pipeline
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: vouchline, app.kubernetes.io/component: pipeline}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vouchline, app.kubernetes.io/component: pipeline}
    spec:
      containers:
        - name: vouchline
          args:
            - run
            - $(APP)
            - --only=pipeline
            - --kafka-config=/etc/vouchline/client.properties
            - --state-dir=/var/lib/vouchline/state
            - --metrics=0.0.0.0:9464
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
