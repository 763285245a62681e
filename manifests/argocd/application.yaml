# Copy this, and put in your repository. Its folder holds the receivers, the routers and the controller.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: thanos-receive
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example/monitoring.git
    targetRevision: HEAD
    path: manifests/example
  destination:
    server: https://kubernetes.default.svc
    namespace: thanos
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    # Use no sync waves or hooks here. With them, a sync waits for a broken rollout, and so does its revert.
    syncOptions:
      - CreateNamespace=true
      - ServerSideApply=true
