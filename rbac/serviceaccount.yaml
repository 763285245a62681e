apiVersion: v1
kind: ServiceAccount
metadata:
  name: thanos-receive-controller
