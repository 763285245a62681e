# One zone's ingesters. The StatefulSet's name is its zone in the ring.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: thanos-receive-ingester
  labels:
    controller.receive.thanos.io: thanos-receive-controller
    controller.receive.thanos.io/hashring: default
  annotations:
    controller.receive.thanos.io/rollout: managed
spec:
  replicas: 2
  serviceName: thanos-receive-ingester
  podManagementPolicy: Parallel
  # The controller rolls the pods. The null clears the default of an existing StatefulSet.
  updateStrategy:
    type: OnDelete
    rollingUpdate: null
  selector:
    matchLabels:
      app.kubernetes.io/name: thanos-receive-ingester
  template:
    metadata:
      labels:
        app.kubernetes.io/name: thanos-receive-ingester
    spec:
      automountServiceAccountToken: false
      # The preStop delay, and then time to flush.
      terminationGracePeriodSeconds: 900
      securityContext:
        runAsNonRoot: true
        # The group of the Thanos image. Remove it on OpenShift, which assigns one.
        fsGroup: 1001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: receive
          image: thanosio/thanos
          # Add --objstore.config-file, or the data of a pod that is scaled away stays on its volume.
          args:
            - receive
            - --grpc-address=0.0.0.0:10901
            - --http-address=0.0.0.0:10902
            - --tsdb.path=/var/thanos/receive
            - --label=receive_replica="$(POD)"
          env:
            - name: POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: grpc
              containerPort: 10901
            - name: http
              containerPort: 10902
          # A scale-down stops the pod and changes the ring at the same moment. The pod keeps
          # taking writes until every router has the new ring.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "30"]
          readinessProbe:
            httpGet:
              path: /-/ready
              port: http
            periodSeconds: 5
          volumeMounts:
            - name: data
              mountPath: /var/thanos/receive
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
  volumeClaimTemplates:
    # Without these two keys, Argo CD's server-side apply is never in sync.
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
