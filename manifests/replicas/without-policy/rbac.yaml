apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: thanos-receive-controller-replicas
  labels:
    app.kubernetes.io/name: thanos-receive-controller
    app.kubernetes.io/instance: thanos-receive-controller
rules:
  - apiGroups: [apps]
    resources: [statefulsets/scale]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: thanos-receive-controller-replicas
  labels:
    app.kubernetes.io/name: thanos-receive-controller
    app.kubernetes.io/instance: thanos-receive-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: thanos-receive-controller-replicas
subjects:
  - kind: ServiceAccount
    name: thanos-receive-controller
