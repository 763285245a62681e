{{/* Template names are shared with every parent chart, so each starts with this chart's own. */}}

{{/* Values that are reused from an earlier release may lack `enabled`. */}}
{{- define "thanos-receive-controller.enabled" -}}
{{ if ne (toString .Values.enabled) "false" }}true{{ end }}
{{- end }}

{{- define "thanos-receive-controller.name" -}}
{{- if contains .Chart.Name .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ printf "%s-%s" (.Release.Name | trunc 37 | trimSuffix "-") .Chart.Name }}
{{- end -}}
{{- end }}

{{- define "thanos-receive-controller.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* It ends inside `labels`, so that more can follow. */}}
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
