# Routers with the sync sidecar, ingesters in three zones, ketama at replication factor 3, and guarded upgrades.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: thanos
resources:
  - ../base
  - router.yaml
  - router-rbac.yaml
  - ingesters.yaml
  - zone-a
  - zone-b
  - zone-c
components:
  - ../disruptions
images:
  # Name the image that you built. The sidecar uses it too.
  - name: thanos-receive-controller
    newName: thanos-receive-controller
  - name: thanosio/thanos
    newTag: v0.41.0
patches:
  - target:
      kind: Deployment
      name: thanos-receive-controller
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --replication-factor=3}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --hashrings-algorithm=ketama}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --use-az-aware-hashring}
