# Apply this beside the example. It is apart because it needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: thanos
resources:
  - ../../monitoring
  - servicemonitor.yaml
