apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../ingester
nameSuffix: -b
labels:
  - includeSelectors: true
    pairs:
      zone: b
patches:
  # Put one of your cluster's zones here.
  - target:
      kind: StatefulSet
    patch: |
      - {op: add, path: /spec/template/spec/nodeSelector, value: {topology.kubernetes.io/zone: zone-b}}
