apiVersion: apps/v1
kind: Deployment
metadata:
  name: thanos-receive-controller
spec:
  replicas: 2
  template:
    spec:
      serviceAccountName: thanos-receive-controller
      # No user is named, so that OpenShift can choose one.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {}
      containers:
        - name: controller
          # No image is published: build one and name it with `images` in your overlay.
          image: thanos-receive-controller:0.4.0
          imagePullPolicy: IfNotPresent
          args:
            - --namespace=$(NAMESPACE)
            - --configmap-name=thanos-receive-hashrings
            - --configmap-generated-name=thanos-receive-hashrings-generated
            - --allow-only-ready-replicas
            - --leader-elect
            - --keep-generated
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 24Mi
            limits:
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
