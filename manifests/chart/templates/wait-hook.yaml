{{- if and (include "thanos-receive-controller.enabled" .) (.Values.waitHook | default dict).enabled }}
{{- $name := printf "%s-wait" (include "thanos-receive-controller.name" . | trunc 58 | trimSuffix "-") }}
{{- $account := dict "name" $name }}
{{- $role := dict "name" $name "annotations" (.Values.rbac | default dict).annotations }}
{{- if include "thanos-receive-controller.creates" .Values.serviceAccount }}
apiVersion: v1
kind: ServiceAccount
{{ include "thanos-receive-controller.namedMetadata" (list . $account) }}
{{- end }}
{{- if include "thanos-receive-controller.creates" .Values.rbac }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "thanos-receive-controller.namedMetadata" (list . $role) }}
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ quote .Values.configMaps.base }}, {{ quote .Values.configMaps.generated }}]
    verbs: [list, watch]
  # To ask the leader whether writes arrive.
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "thanos-receive-controller.namedMetadata" (list . $role) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
{{- /* A failed Job stays until the next, for its log. */}}
{{- $hook := dict "helm.sh/hook" "post-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- /* Argo CD syncs no revert while a hook runs, and then retries the bad commit. It has a health check instead. */}}
{{- $_ := set $hook "argocd.argoproj.io/hook" "Skip" }}
{{ include "thanos-receive-controller.namedMetadata" (list . (dict "name" $name "annotations" $hook)) }}
spec:
  backoffLimit: 0
  # A node drain is no verdict on the rollout.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
      labels:
        {{- /* Another name keeps it out of the controller's Service and budget. */}}
        {{- $labels := include "thanos-receive-controller.labelsWith" (list . .Values.podLabels) | fromYaml }}
        {{- set $labels "app.kubernetes.io/name" (printf "%s-wait" (include "thanos-receive-controller.chartName" .)) | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "thanos-receive-controller.podSettings" . | trim | nindent 6 }}
      containers:
        - name: wait
          {{- include "thanos-receive-controller.containerSettings" . | nindent 10 }}
          args:
            - wait
            - --namespace=$(NAMESPACE)
            - --configmap-name={{ .Values.configMaps.base }}
            - --timeout={{ .Values.waitHook.timeout | default "2h" }}
{{- end }}
