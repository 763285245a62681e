# It owns the controller's PodDisruptionBudgets, so they go when this component goes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: thanos-receive-controller-budgets
  labels:
    app.kubernetes.io/name: thanos-receive-controller
    app.kubernetes.io/instance: thanos-receive-controller
