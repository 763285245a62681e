# What the ingesters of all zones share.
apiVersion: v1
kind: Service
metadata:
  name: thanos-receive-ingester
spec:
  clusterIP: None
  # A pod's name must keep resolving through a blip and through its preStop delay.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: thanos-receive-ingester
  ports:
    - name: grpc
      port: 10901
    - name: http
      port: 10902
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: thanos-receive-ingester
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: thanos-receive-ingester
