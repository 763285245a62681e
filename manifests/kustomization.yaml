# The controller, with the guard on. The folder `base` has it without.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
components:
  - disruptions
