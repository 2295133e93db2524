# A kind that follows no convention, and the rule that teaches it to Towline. crawler.yaml has one such object.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: crawlers.search.example.com
spec:
  group: search.example.com
  scope: Namespaced
  names: {kind: Crawler, plural: crawlers}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata:
  name: crawlers
spec:
  resourceSelectors:
    - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: crawlers.search.example.com}
---
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: crawlers
spec:
  target: {apiVersion: search.example.com/v1, kind: Crawler}
  towline:
    movable: true
  customizations:
    healthInterpretation:
      luaScript: |
        function InterpretHealth(crawler)
          local status = crawler.status or {}
          if status.observedGeneration ~= crawler.metadata.generation then
            return false, "the operator has not seen this change"
          end
          local busy, wanted = status.busyWorkers or 0, crawler.spec.workers
          return busy >= wanted, status.trouble or (busy .. " of " .. wanted .. " workers are busy")
        end
    replicaResource:
      luaScript: |
        local kube = require("kube")
        function GetReplicas(crawler)
          return crawler.spec.workers, kube.accuratePodRequirements(crawler.spec.pod)
        end
    replicaRevision:
      luaScript: |
        function ReviseReplica(crawler, share)
          crawler.spec.workers = share
          return crawler
        end
    dependencyInterpretation:
      luaScript: |
        local kube = require("kube")
        function GetDependencies(crawler)
          local needed = kube.getPodDependencies(crawler.spec.pod, crawler.metadata.namespace)
          local seeds = {matchLabels = {crawler = crawler.metadata.name}}
          table.insert(needed, {apiVersion = "v1", kind = "ConfigMap", labelSelector = seeds})
          return needed
        end
    retention:
      luaScript: |
        function Retain(manifest, live)
          manifest.spec.paused = live.spec.paused
          return manifest
        end
    statusReflection:
      luaScript: |
        function ReflectStatus(crawler)
          return {busyWorkers = (crawler.status or {}).busyWorkers}
        end
    statusAggregation:
      luaScript: |
        function AggregateStatus(crawler, items)
          local busy = 0
          for _, item in ipairs(items) do
            busy = busy + (item.status and item.status.busyWorkers or 0)
          end
          crawler.status = {busyWorkers = busy}
          return crawler
        end
