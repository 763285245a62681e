# Add these two keys to Argo CD's own ConfigMap:
#
#   kubectl -n argocd patch configmap argocd-cm --patch-file manifests/argocd/argocd-cm.yaml
#
# The check replaces Argo CD's for all StatefulSets, so it also has to judge the others as Argo CD does.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  # For string.match.
  resource.customizations.useOpenLibs.apps_StatefulSet: "true"
  resource.customizations.health.apps_StatefulSet: |
    local spec, status = obj.spec, obj.status or {}
    local annotations = obj.metadata.annotations or {}
    local replicas = spec.replicas or 0
    local ready, updated = status.readyReplicas or 0, status.updatedReplicas or 0

    local function annotation(name)
      local text = annotations["controller.receive.thanos.io/" .. name]
      return text and string.lower(string.match(text, "^%s*(.-)%s*$"))
    end
    local function progressing(message)
      return {status = "Progressing", message = message}
    end
    local function of_all(count, what)
      return count .. " of " .. replicas .. " pods are " .. what
    end

    local observed = status.observedGeneration or 0
    if observed == 0 or observed < (obj.metadata.generation or 0) then
      return progressing("Kubernetes has not seen the latest spec yet")
    end
    if ready < replicas then
      return progressing(of_all(ready, "Ready"))
    end

    local rollout, wanted = annotation("rollout"), annotation("replicas")
    if wanted then
      -- A follower names no number. The controller shrinks its leader last, so the leader speaks for it.
      local least, most = string.match(wanted, "^%+?(%d+)%s*%-%s*%+?(%d+)$")
      least = tonumber(least or string.match(wanted, "^%+?(%d+)$") or replicas)
      most = tonumber(most or least)
      if replicas < least or replicas > most then
        return progressing("it has " .. replicas .. " replicas, and is to have " .. wanted)
      end
    end
    if (rollout or wanted) and (status.replicas or 0) > replicas then
      return progressing("pods that were scaled away are still stopping")
    end
    if rollout and updated < replicas then
      if rollout == "paused" then
        return {status = "Suspended", message = "the rollout is paused; " .. of_all(updated, "updated")}
      end
      return progressing(of_all(updated, "updated"))
    end

    local strategy = spec.updateStrategy or {}
    if strategy.type == "RollingUpdate" and strategy.rollingUpdate then
      local partition = strategy.rollingUpdate.partition
      if partition and updated < replicas - partition then
        return progressing(of_all(updated, "updated"))
      end
    elseif strategy.type ~= "OnDelete" and status.updateRevision ~= status.currentRevision then
      return progressing(of_all(updated, "updated"))
    end
    return {status = "Healthy", message = of_all(ready, "Ready")}
