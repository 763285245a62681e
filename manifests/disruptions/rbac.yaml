apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: thanos-receive-controller-disruptions
  labels:
    app.kubernetes.io/name: thanos-receive-controller
    app.kubernetes.io/instance: thanos-receive-controller
rules:
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: thanos-receive-controller-disruptions
  labels:
    app.kubernetes.io/name: thanos-receive-controller
    app.kubernetes.io/instance: thanos-receive-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: thanos-receive-controller-disruptions
subjects:
  - kind: ServiceAccount
    name: thanos-receive-controller
