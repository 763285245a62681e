apiVersion: apps/v1
kind: Deployment
metadata:
  name: thanos-receive-router
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: thanos-receive-router
  template:
    metadata:
      labels:
        app.kubernetes.io/name: thanos-receive-router
    spec:
      serviceAccountName: thanos-receive-router
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: thanos-receive-router
      initContainers:
        # Thanos does not start without the file.
        - name: first-sync
          image: thanos-receive-controller:0.4.0
          args:
            - sync
            - --once
            - --namespace=$(NAMESPACE)
            - --configmap-generated-name=thanos-receive-hashrings-generated
            - --output=/var/lib/hashrings/hashrings.json
          env: &environment
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          volumeMounts: &hashrings
            - name: hashrings
              mountPath: /var/lib/hashrings
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      containers:
        - name: router
          image: thanosio/thanos
          # With a hashrings file and no --receive.local-endpoint, Thanos only routes.
          args:
            - receive
            - --http-address=0.0.0.0:10902
            - --remote-write.address=0.0.0.0:19291
            - --tsdb.path=/tmp/unused
            - --label=receive_router="$(POD)"
            - --receive.hashrings-file=/var/lib/hashrings/hashrings.json
            - --receive.hashrings-algorithm=ketama
            - --receive.replication-factor=3
            # With the default of 5, one slow receiver fails every write.
            - --receive.forward.async-workers=500
          env: *environment
          ports:
            - name: http
              containerPort: 10902
            - name: remote-write
              containerPort: 19291
          # It keeps taking writes until the Service has stopped sending them.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "10"]
          readinessProbe:
            httpGet:
              path: /-/ready
              port: http
          volumeMounts: *hashrings
          securityContext: *unprivileged
        - name: sync
          image: thanos-receive-controller:0.4.0
          args:
            - sync
            - --namespace=$(NAMESPACE)
            - --configmap-generated-name=thanos-receive-hashrings-generated
            - --output=/var/lib/hashrings/hashrings.json
          env: *environment
          ports:
            - name: sync
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: sync
          resources:
            requests:
              cpu: 5m
              memory: 10Mi
            limits:
              memory: 64Mi
          volumeMounts: *hashrings
          securityContext: *unprivileged
      volumes:
        - name: hashrings
          # On disk, it would keep cluster-autoscaler from removing the node.
          emptyDir:
            medium: Memory
---
apiVersion: v1
kind: Service
metadata:
  name: thanos-receive-router
  labels:
    app.kubernetes.io/name: thanos-receive-router
spec:
  selector:
    app.kubernetes.io/name: thanos-receive-router
  ports:
    - name: remote-write
      port: 19291
    - name: http
      port: 10902
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: thanos-receive-router
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: thanos-receive-router
