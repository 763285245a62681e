{{- $policy := .Values.replicasPolicy | default dict }}
{{- if and (include "thanos-receive-controller.enabled" .) .Values.manageReplicas (not .Values.dryRun) (ne (toString $policy.enabled) "false") }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "the admission policy of manageReplicas needs Kubernetes 1.30, and this is %s: set replicasPolicy.enabled=false" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- if not $policy.statefulSets }}
{{- fail "manageReplicas needs replicasPolicy.statefulSets: list the StatefulSets that have the replicas annotation" }}
{{- end }}
{{- $name := printf "%s-replicas.%s" (include "thanos-receive-controller.name" .) .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "thanos-receive-controller.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [statefulsets, statefulsets/scale]
  variables:
    - name: controller
      expression: "'system:serviceaccount:{{ .Release.Namespace }}:{{ include "thanos-receive-controller.serviceAccountName" . }}'"
    # A request to /scale shows no annotations, so it is judged by this list.
    - name: statefulSets
      expression: "'{{ join " " $policy.statefulSets }}'.split(' ')"
    - name: isManaged
      expression: >-
        request.?subResource.orValue('') == 'scale'
        ? request.name in variables.statefulSets
        : [oldObject, object].exists(set, set.metadata.?annotations[?'controller.receive.thanos.io/replicas'].hasValue())
  validations:
    - expression: >-
        !variables.isManaged
        || request.userInfo.username == variables.controller
        || object.spec.?replicas.orValue(0) >= oldObject.spec.?replicas.orValue(0)
      # On the reason Invalid, or on "immutable" in the message, `apply --force` and Flux delete the StatefulSet.
      reason: Forbidden
      message: >-
        Only thanos-receive-controller may lower spec.replicas of this StatefulSet, because a pod that just stops hides or
        loses samples. Lower the annotation controller.receive.thanos.io/replicas instead. If you removed the replicas
        line from a manifest, first hand that field over, as the controller's docs/scaling.md says.
    - expression: >-
        !variables.isManaged
        || request.?subResource.orValue('') == 'scale'
        || object.spec.?ordinals.?start.orValue(0) == oldObject.spec.?ordinals.?start.orValue(0)
      reason: Forbidden
      message: >-
        A change of spec.ordinals.start deletes pods of this StatefulSet, and a pod that just stops hides or loses samples.
        Replace the StatefulSet instead, as thanos-receive-controller's docs/scaling.md says.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "thanos-receive-controller.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: [{{ quote .Release.Namespace }}]}
{{- end }}
