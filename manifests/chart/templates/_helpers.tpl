{{/* Template names are shared with every parent chart, so each starts with this chart's own. */}}

{{/* Values that are reused from an earlier release may lack `enabled`, and any other that is newer than it. */}}
{{- define "thanos-receive-controller.enabled" -}}
{{ if ne (toString .Values.enabled) "false" }}true{{ end }}
{{- end }}

{{/* A parent chart's alias takes the place of the chart's name, and may have capitals and underscores. */}}
{{- define "thanos-receive-controller.chartName" -}}
{{ .Chart.Name | trunc 58 | trimAll "-_" }}
{{- end }}

{{- define "thanos-receive-controller.name" -}}
{{- $chart := include "thanos-receive-controller.chartName" . | lower | replace "_" "-" -}}
{{- if contains $chart .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ printf "%s-%s" (.Release.Name | trunc 37 | trimSuffix "-") $chart | trunc 63 | trimSuffix "-" }}
{{- end -}}
{{- end }}

{{- define "thanos-receive-controller.selectorLabels" -}}
app.kubernetes.io/name: {{ include "thanos-receive-controller.chartName" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root, and further labels. Those of the selector win, and then the further ones. */}}
{{- define "thanos-receive-controller.labelsWith" -}}
{{- $own := include "thanos-receive-controller.selectorLabels" (first .) | fromYaml -}}
{{ merge $own (last . | default dict) ((first .).Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "thanos-receive-controller.labels" -}}
{{ include "thanos-receive-controller.labelsWith" (list . dict) }}
{{- end }}

{{/* Takes the root, and a value such as `rbac` that may have a name and annotations. */}}
{{- define "thanos-receive-controller.namedMetadata" -}}
{{- $root := first . -}}
{{- $value := last . | default dict -}}
metadata:
  name: {{ $value.name | default (include "thanos-receive-controller.name" $root) }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- with $value.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
  labels:
    {{- include "thanos-receive-controller.labels" $root | nindent 4 }}
{{- end }}

{{/* Takes one of those two values. */}}
{{- define "thanos-receive-controller.creates" -}}
{{ if ne (toString (. | default dict).create) "false" }}true{{ end }}
{{- end }}

{{- define "thanos-receive-controller.serviceAccountName" -}}
{{ (.Values.serviceAccount | default dict).name | default (include "thanos-receive-controller.name" .) }}
{{- end }}

{{/* What the controller's pods and the hook's have in common. */}}
{{- define "thanos-receive-controller.podSettings" -}}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
securityContext: {{ .Values.podSecurityContext | default (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) | toJson }}
{{- end }}

{{- define "thanos-receive-controller.containerSettings" -}}
image: {{ include "thanos-receive-controller.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - name: NAMESPACE
    valueFrom:
      fieldRef:
        fieldPath: metadata.namespace
  {{- range .Values.env }}
  - {{ toJson . }}
  {{- end }}
resources: {{ toJson .Values.resources }}
securityContext: {{ .Values.securityContext | default (dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL"))) | toJson }}
{{- end }}

{{- define "thanos-receive-controller.metadata" -}}
metadata:
  name: {{ include "thanos-receive-controller.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "thanos-receive-controller.labels" . | nindent 4 }}
{{- end }}

{{- define "thanos-receive-controller.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- if not (kindIs "string" $tag) -}}
{{- if ne (float64 $tag) (floor $tag) }}{{ fail "put image.tag in quotes: YAML reads 1.10 as the number 1.1" }}{{ end -}}
{{- $tag = int64 $tag -}}
{{- end -}}
{{ .Values.image.repository }}:{{ $tag }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* A dry run would leave the budgets unattended, so its owner has another name. */}}
{{- define "thanos-receive-controller.budgetOwner" -}}
{{ include "thanos-receive-controller.name" . }}-budgets{{ if .Values.dryRun }}-dry-run{{ end }}
{{- end }}
