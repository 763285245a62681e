# The base: your rings and their tenants. The controller adds the endpoints.
apiVersion: v1
kind: ConfigMap
metadata:
  name: thanos-receive-hashrings
data:
  hashrings.json: '[{"hashring":"default"}]'
