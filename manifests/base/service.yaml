apiVersion: v1
kind: Service
metadata:
  name: thanos-receive-controller
spec:
  # The status and metrics matter most when the controller is not ready.
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 8080
      targetPort: http
