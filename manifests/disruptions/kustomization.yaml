# Switches on --manage-disruptions. List this folder under `components`, beside the base.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - owner.yaml
  - rbac.yaml
patches:
  - target:
      kind: Deployment
      name: thanos-receive-controller
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --manage-disruptions}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --budget-owner=thanos-receive-controller-budgets}
