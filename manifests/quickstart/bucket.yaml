# A folder as the bucket. That is right only where all nodes share it, as those of kind.yaml do.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: thanos-bucket
spec:
  accessModes: [ReadWriteMany]
  capacity:
    storage: 1Gi
  storageClassName: ""
  hostPath:
    path: /var/tmp/thanos-bucket
    type: Directory
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: thanos-bucket
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
  storageClassName: ""
  volumeName: thanos-bucket
