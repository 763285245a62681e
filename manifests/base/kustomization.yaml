apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../rbac
  - configmap.yaml
  - deployment.yaml
  - service.yaml
  - poddisruptionbudget.yaml
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: thanos-receive-controller
      app.kubernetes.io/instance: thanos-receive-controller
