# A headless service through which Prometheus finds every pod. Pods that are not ready are scraped too.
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
