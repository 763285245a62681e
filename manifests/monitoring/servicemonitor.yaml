apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: thanos-receive-controller
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: thanos-receive-controller
      app.kubernetes.io/instance: thanos-receive-controller
  endpoints:
    - port: http
