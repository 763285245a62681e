apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../ingester
nameSuffix: -a
labels:
  - includeSelectors: true
    pairs:
      zone: a
patches:
  # Put one of your cluster's zones here.
  - target:
      kind: StatefulSet
    patch: |
      - {op: add, path: /spec/template/spec/nodeSelector, value: {topology.kubernetes.io/zone: zone-a}}
