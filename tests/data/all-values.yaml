# Every value of the chart away from its default, but for dryRun and those that only turn things off.
enabled: true
image: {repository: example.org/controller, tag: 20261225, digest: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", pullPolicy: Always}
imagePullSecrets: [{name: pull}]
hashrings:
  - {hashring: default, tenants: ["a'b\"c: {{ d }}"], algorithm: ketama}
configMaps:
  base: rings
  createBase: true
  generated: rings-generated
  generatedLabels: {team: metrics}
  generatedAnnotations: {argocd.argoproj.io/sync-options: Prune=false}
mode: dynamic
replicationFactor: 3
algorithm: ketama
manageDisruptions: true
manageReplicas: true
replicasPolicy: {enabled: true, statefulSets: [other]}
zones: {enabled: true, fromNodes: true, podAnnotation: example.org/zone, podLabel: topology.kubernetes.io/zone}
annotatePods: {enabled: true, label: set=r}
extraArgs: [--scale-timeout=0, --log.format=json]
replicas: 3
leaderElection: true
events: true
dryRun: false
monitoring: {enabled: true, labels: {release: prometheus}, runbookUrl: "https://example.org/runbook"}
resources: {requests: {cpu: 20m, memory: 32Mi}, limits: {memory: 256Mi}}
podAnnotations: {example.org/team: metrics}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: monitoring, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: monitoring, operator: Exists}]}}
waitHook: {enabled: true, timeout: 1m}
serviceAccount: {create: true, name: account, annotations: {example.org/role: metrics}}
rbac: {create: true, name: role, annotations: {example.org/reviewed: "yes"}}
networkPolicy:
  enabled: true
  apiServer: [{ipBlock: {cidr: 192.0.2.0/24}}]
  apiServerPorts: [8443]
  thanosPorts: [9090]
  ingressFrom: [{namespaceSelector: {}}]
podSecurityContext: {runAsUser: 1234}
securityContext: {runAsGroup: 1234}
commonLabels: {team: metrics, release: other, app.kubernetes.io/name: ignored}
podLabels: {cost-center: "42"}
env: [{name: EXTRA, value: "a: b"}]
topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]
