# kubectl create secret generic vouchline --from-literal=VOUCHLINE_METRICS_TOKEN="$(openssl rand -hex 32)"
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

images:
  - {name: vouchline, newName: vouchline, newTag: 0.1.0} # your image, with your app in it

configMapGenerator:
  - name: vouchline
    literals:
      - APP=vouchline.examples.refunds:app
      - |
        client.properties=bootstrap.servers=kafka:9092

resources: [pipeline.yaml, repair.yaml, windows.yaml, sink.yaml, notary.yaml, service.yaml]

patches:
  - path: pod.yaml
    target: {kind: Deployment}
