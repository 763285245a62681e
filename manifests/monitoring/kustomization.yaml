# Optional, beside the base. Needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - servicemonitor.yaml
  # The alerts and the dashboard live in the chart, since Helm reads nothing outside it.
  - ../chart/monitoring
labels:
  - pairs:
      app.kubernetes.io/name: thanos-receive-controller
      app.kubernetes.io/instance: thanos-receive-controller
