{{- if and (include "thanos-receive-controller.enabled" .) .Values.manageDisruptions }}
# It owns the controller's PodDisruptionBudgets, so they go when the setting or the release goes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "thanos-receive-controller.budgetOwner" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "thanos-receive-controller.labels" . | nindent 4 }}
{{- end }}
