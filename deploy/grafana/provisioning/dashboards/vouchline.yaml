apiVersion: 1
providers:
  - name: vouchline
    folder: Vouchline
    type: file
    options:
      path: /etc/grafana/dashboards
