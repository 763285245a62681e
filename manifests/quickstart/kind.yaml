# Three zones, whose nodes share the folder that is the bucket. Create that folder first.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
  - role: worker
    labels: {topology.kubernetes.io/zone: zone-a}
    extraMounts: [{hostPath: /var/tmp/thanos-bucket, containerPath: /var/tmp/thanos-bucket}]
  - role: worker
    labels: {topology.kubernetes.io/zone: zone-b}
    extraMounts: [{hostPath: /var/tmp/thanos-bucket, containerPath: /var/tmp/thanos-bucket}]
  - role: worker
    labels: {topology.kubernetes.io/zone: zone-c}
    extraMounts: [{hostPath: /var/tmp/thanos-bucket, containerPath: /var/tmp/thanos-bucket}]
