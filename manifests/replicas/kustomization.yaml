# Lets the controller scale the StatefulSets that have the annotation controller.receive.thanos.io/replicas, and lets
# nobody else scale them down. List this folder under `components`, and this under `resources`:
#
#   apiVersion: v1
#   kind: ConfigMap
#   metadata:
#     name: thanos-receive-controller-replicas
#     annotations: {config.kubernetes.io/local-config: "true"}
#   data:
#     namespace: thanos
#     statefulSets: thanos-receive-ingester-a thanos-receive-ingester-b thanos-receive-ingester-c
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - without-policy
resources:
  - policy.yaml
replacements:
  - source: {kind: ConfigMap, name: thanos-receive-controller-replicas, fieldPath: data.statefulSets}
    targets:
      - select: {kind: ValidatingAdmissionPolicy, labelSelector: app.kubernetes.io/name=thanos-receive-controller}
        fieldPaths: ["spec.variables.[name=statefulSets].expression"]
        options: {delimiter: "'", index: 1}
  - source: {kind: ConfigMap, name: thanos-receive-controller-replicas, fieldPath: data.namespace}
    targets:
      - select: {kind: ValidatingAdmissionPolicy, labelSelector: app.kubernetes.io/name=thanos-receive-controller}
        fieldPaths: ["spec.variables.[name=controller].expression"]
        options: {delimiter: ":", index: 2}
      - select: {kind: ValidatingAdmissionPolicy, labelSelector: app.kubernetes.io/name=thanos-receive-controller}
        fieldPaths: [metadata.name]
        options: {delimiter: ., index: 1}
      - select: {kind: ValidatingAdmissionPolicyBinding, labelSelector: app.kubernetes.io/name=thanos-receive-controller}
        fieldPaths: [metadata.name, spec.policyName]
        options: {delimiter: ., index: 1}
      - select: {kind: ValidatingAdmissionPolicyBinding, labelSelector: app.kubernetes.io/name=thanos-receive-controller}
        fieldPaths: [spec.matchResources.namespaceSelector.matchExpressions.0.values.0]
