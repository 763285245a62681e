# It asks the receivers for recent samples, and the store gateway for those in the bucket.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thanos-query
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: thanos-query
  template:
    metadata:
      labels:
        app.kubernetes.io/name: thanos-query
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: query
          image: thanosio/thanos
          args:
            - query
            - --endpoint=dnssrv+_grpc._tcp.thanos-receive-ingester.thanos.svc.cluster.local
            - --endpoint=thanos-store:10901
            - --query.replica-label=receive_replica
            # The default skips a sample or two wherever one copy of a series has a gap.
            - --deduplication.func=chain
          readinessProbe:
            httpGet:
              path: /-/ready
              port: 10902
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: thanos-query
spec:
  selector:
    app.kubernetes.io/name: thanos-query
  ports:
    - name: http
      port: 10902
