# For the Prometheus Operator. Add it to kustomization.yaml if the cluster has that.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: vouchline
spec:
  jobLabel: app.kubernetes.io/name # the alerts go by job="vouchline"
  selector:
    matchLabels: {app.kubernetes.io/name: vouchline}
  podMetricsEndpoints:
    - port: metrics
      authorization:
        credentials: {name: vouchline, key: VOUCHLINE_METRICS_TOKEN}
