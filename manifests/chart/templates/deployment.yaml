{{- if and (gt (int .Values.replicas) 1) (not .Values.leaderElection) (not .Values.dryRun) }}
{{- fail "several replicas would undo each other's writes: set leaderElection=true or replicas=1" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "controller.metadata" . }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- if not .Values.leaderElection }}
  # The old pod goes before the new one comes, so that there is only one writer.
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  {{- end }}
  selector:
    matchLabels:
      {{- include "controller.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "controller.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "controller.name" . }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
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
            matchLabels:
              {{- include "controller.labels" . | nindent 14 }}
      containers:
        - name: controller
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --namespace=$(NAMESPACE)
            - --configmap-name={{ .Values.configMaps.base }}
            - --configmap-generated-name={{ .Values.configMaps.generated }}
            {{- if eq .Values.mode "ready-only" }}
            - --allow-only-ready-replicas
            {{- else if eq .Values.mode "dynamic" }}
            - --allow-dynamic-scaling
            {{- end }}
            {{- with .Values.replicationFactor }}
            - --replication-factor={{ int . }}
            {{- end }}
            {{- with .Values.algorithm }}
            - --hashrings-algorithm={{ . }}
            {{- end }}
            {{- if .Values.zones.enabled }}
            - --use-az-aware-hashring
            {{- with .Values.zones.podAnnotation }}
            - {{ printf "--pod-az-annotation-key=%s" . | quote }}
            {{- end }}
            {{- with .Values.zones.podLabel }}
            - {{ printf "--pod-az-label-key=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- if .Values.annotatePods.enabled }}
            - --annotate-pods-on-change
            {{- with .Values.annotatePods.label }}
            - {{ printf "--annotate-pods-label=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- if .Values.leaderElection }}
            - --leader-elect
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
