# The component `replicas` without its admission policy, for Kubernetes before 1.30 or without cluster rights.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
