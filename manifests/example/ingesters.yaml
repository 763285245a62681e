# The ingesters have no PodDisruptionBudget here: the controller keeps one for the ring.
apiVersion: v1
kind: Service
metadata:
  name: thanos-receive-ingester
spec:
  clusterIP: None
  # Thanos opens its port before it has replayed its log, and one slow peer stalls a router.
  # Static mode needs true.
  publishNotReadyAddresses: false
  selector:
    app.kubernetes.io/name: thanos-receive-ingester
  ports:
    - name: grpc
      port: 10901
    - name: http
      port: 10902
