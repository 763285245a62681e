# Tells ../replicas which StatefulSets only the controller may scale down. It is not sent to the cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: thanos-receive-controller-replicas
  annotations: {config.kubernetes.io/local-config: "true"}
data:
  namespace: thanos
  statefulSets: thanos-receive-ingester-a thanos-receive-ingester-b thanos-receive-ingester-c
