# The sync sidecar reads one ConfigMap, and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: thanos-receive-router
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: thanos-receive-router
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [thanos-receive-hashrings-generated]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: thanos-receive-router
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: thanos-receive-router
subjects:
  - kind: ServiceAccount
    name: thanos-receive-router
