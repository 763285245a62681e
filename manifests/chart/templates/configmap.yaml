{{- if include "thanos-receive-controller.enabled" . }}
{{- if .Values.configMaps.createBase }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Values.configMaps.base | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "thanos-receive-controller.labels" . | nindent 4 }}
data:
  hashrings.json: {{ toJson .Values.hashrings | quote }}
{{- end }}
{{- end }}
