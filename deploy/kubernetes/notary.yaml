# Signs the trace. Only this pod gets the key:
# kubectl create secret generic vouchline-notary --from-file=key=NAME.key
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vouchline-notary
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: vouchline, app.kubernetes.io/component: notary}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vouchline, app.kubernetes.io/component: notary}
    spec:
      containers:
        - name: vouchline
          args:
            - run
            - $(APP)
            - --only=notary
            - --kafka-config=/etc/vouchline/client.properties
            - --state-dir=/var/lib/vouchline/state
            - --metrics=0.0.0.0:9464
          env:
            - name: VOUCHLINE_NOTARY_KEY
              valueFrom: {secretKeyRef: {name: vouchline-notary, key: key}}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
