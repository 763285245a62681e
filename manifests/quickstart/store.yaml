# It looks for new blocks every 30s instead of every 15m, so that a scale-down takes minutes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thanos-store
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: thanos-store
  template:
    metadata:
      labels:
        app.kubernetes.io/name: thanos-store
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: store
          image: thanosio/thanos
          args:
            - store
            - --data-dir=/tmp/store
            - --sync-block-duration=30s
            - "--objstore.config={type: FILESYSTEM, config: {directory: /bucket}}"
          readinessProbe:
            httpGet:
              path: /-/ready
              port: 10902
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: bucket, mountPath: /bucket}
      volumes:
        - {name: bucket, persistentVolumeClaim: {claimName: thanos-bucket}}
---
apiVersion: v1
kind: Service
metadata:
  name: thanos-store
spec:
  selector:
    app.kubernetes.io/name: thanos-store
  ports:
    - name: grpc
      port: 10901
