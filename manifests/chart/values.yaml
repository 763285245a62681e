# For use as a subchart: with false, nothing is installed.
enabled: true

# Name the image that you built or mirrored. A released chart names its own.
image:
  repository: thanos-receive-controller
  # Empty is the chart's appVersion.
  tag: ""
  # Such as sha256:… It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The base: your rings and their tenants. The controller adds the endpoints.
hashrings:
  - hashring: default

configMaps:
  base: thanos-receive-hashrings
  # With false, the base is yours to manage and `hashrings` is unused.
  createBase: true
  generated: thanos-receive-hashrings-generated
  # The controller puts these on the generated ConfigMap.
  generatedLabels: {}
  generatedAnnotations: {}

# static, ready-only or dynamic.
mode: ready-only
# The flags of routers in other namespaces. Those in this one are found by the controller.
# Their --receive.replication-factor, or 0.
replicationFactor: 0
# Their --receive.hashrings-algorithm: hashmod, ketama, or empty.
algorithm: ""

# The guard: keep a PodDisruptionBudget for each ring, and roll the StatefulSets that ask for it.
manageDisruptions: true
# Scale the StatefulSets that have the annotation controller.receive.thanos.io/replicas. Needs manageDisruptions.
manageReplicas: false
# With manageReplicas, a ValidatingAdmissionPolicy lets only the controller scale them down.
replicasPolicy:
  # It needs Kubernetes 1.30, and the right to create objects for the whole cluster.
  enabled: true
  # Their names, since `kubectl scale` shows the policy no annotation.
  statefulSets: []

zones:
  enabled: false
  # Where a pod says which zone it is in. With neither, each StatefulSet is a zone.
  podAnnotation: ""
  podLabel: ""
  # Gives a pod that names no zone that of its node. It switches zones on by itself.
  fromNodes: false

# For routers that mount the generated ConfigMap, rather than using the sync sidecar.
annotatePods:
  enabled: false
  # The routers' label, as key=value. Empty is the label that selects the StatefulSets.
  label: ""

# Further flags, such as --removal-delay=1m. The Role does not grow with these.
extraArgs: []

replicas: 2
leaderElection: true
# Allow an Event for each ring change.
events: true
# Decide and report, with a Role that allows no write.
dryRun: false

# A ServiceMonitor, the alerts and the dashboard. Needs the Prometheus Operator.
monitoring:
  enabled: false
  # Whatever your Prometheus selects them by.
  labels: {}
  # Where you keep docs/runbook.md. Each alert then links to its own entry.
  runbookUrl: ""

# The memory request is enough for 1,000 pods with the guard.
resources:
  requests:
    cpu: 10m
    memory: 24Mi
  limits:
    memory: 128Mi

# A Job that runs `wait` after each upgrade, so that a broken rollout fails it. Give Helm or Flux a longer time-out
# than this one. Argo CD skips it. Its ServiceAccount, Role and RoleBinding are named NAME-wait.
waitHook:
  enabled: false
  # A scale-down takes about an hour.
  timeout: 2h

serviceAccount:
  create: true
  # Empty is the controller's own name.
  name: ""
  annotations: {}
# The Role and the RoleBinding.
rbac:
  create: true
  name: ""
  annotations: {}

# Allows only the API server, DNS, Thanos with the guard, and calls to port 8080.
networkPolicy:
  enabled: false
  # Peers, such as an ipBlock. Empty allows any address on these ports.
  apiServer: []
  apiServerPorts: [443, 6443]
  # The ports of --grpc-address, --http-address and --receive.capnproto-address, on pods in this namespace.
  thanosPorts: [10901, 10902, 19391]
  # Peers that may call port 8080: Prometheus, and the API server for `status` and `wait`. Empty allows any.
  ingressFrom: []

# No user is named, so that OpenShift can choose one.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
# For every object of the chart, and for its pods.
commonLabels: {}
podLabels: {}
podAnnotations: {}
env: []
# Empty spreads the replicas over nodes. A constraint without a labelSelector gets the controller's.
topologySpreadConstraints: []
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
