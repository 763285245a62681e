apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: thanos-receive-controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {}
