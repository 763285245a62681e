# ThanosReceiveControllerRoutersOnOldRing needs the routers' thanos_receive_config_hash.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: thanos-receive-router
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: thanos-receive-router
  endpoints:
    - port: http
