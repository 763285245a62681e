# The example with all that it needs on a laptop: a sender, a querier, a store gateway and a folder as the bucket.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: thanos
resources:
  - ../example
  - bucket.yaml
  - policy.yaml
  - query.yaml
  - sender.yaml
  - store.yaml
components:
  - ../replicas
# The one sender would use only one router. Beside an idle router, every restart waits for the whole --reconnect-delay.
replicas:
  - {name: thanos-receive-router, count: 1}
images:
  - name: thanosio/thanos
    newTag: v0.41.0
patches:
  - target:
      kind: StatefulSet
    patch: |
      - {op: remove, path: /spec/replicas}
      - {op: add, path: /metadata/annotations/controller.receive.thanos.io~1replicas, value: thanos-receive-ingester-a}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--objstore.config={type: FILESYSTEM, config: {directory: /bucket}}"}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: bucket, mountPath: /bucket}}
      - {op: add, path: /spec/template/spec/volumes, value: [{name: bucket, persistentVolumeClaim: {claimName: thanos-bucket}}]}
  # The one number. Zones b and c follow it.
  - target:
      kind: StatefulSet
      name: thanos-receive-ingester-a
    patch: |
      - {op: add, path: /metadata/annotations/controller.receive.thanos.io~1replicas, value: "2"}
  - target:
      kind: Deployment
      name: thanos-receive-controller
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --store-delay=1m}
