# It resolves to every pod, for Prometheus to find them. One that is not ready has the most to tell.
apiVersion: v1
kind: Service
metadata:
  name: vouchline
  labels: {app.kubernetes.io/name: vouchline}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: vouchline}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
