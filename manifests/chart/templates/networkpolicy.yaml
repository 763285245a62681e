{{- if and (include "thanos-receive-controller.enabled" .) (.Values.networkPolicy | default dict).enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $chart := include "thanos-receive-controller.chartName" . }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "thanos-receive-controller.metadata" . }}
spec:
  # The controller and its hook.
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [{{ $chart }}, {{ $chart }}-wait]}
  policyTypes: [Ingress, Egress]
  ingress:
    # Prometheus, and the API server's proxy.
    - ports: [{port: 8080, protocol: TCP}]
      {{- with $policy.ingressFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    - ports:
        {{- range $policy.apiServerPorts | default (list 443 6443) }}
        - {port: {{ int . }}, protocol: TCP}
        {{- end }}
      {{- with $policy.apiServer }}
      to: {{ toJson . }}
      {{- end }}
    # To check a new cluster domain. A policy sees the port of the DNS pod, which is 5353 on OpenShift.
    - ports:
        {{- range list 53 5353 }}
        - {port: {{ . }}, protocol: UDP}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
    {{- if .Values.manageDisruptions }}
    # The metrics of routers and receivers, and the ports on which receivers take writes.
    - to: [{podSelector: {}}]
      ports:
        {{- range $policy.thanosPorts | default (list 10901 10902 19391) }}
        - {port: {{ int . }}, protocol: TCP}
        {{- end }}
    {{- end }}
{{- end }}
