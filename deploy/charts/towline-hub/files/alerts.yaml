groups:
  - name: towline
    rules:
      - alert: TowlineHubHasNoLeader
        expr: (max(towline_hub_leader) or vector(0)) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No hub replica leads"
          description: "Nothing is placed or moved, and statuses are stale. Members keep running. Check the hub's pods and its API server."
      - alert: TowlineClusterNotReady
        expr: max by (member) (towline_cluster_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.member }} is not Ready"
          description: "`kubectl get cluster {{ $labels.member }} -o wide` says why. On the member, run `towline doctor`."
      - alert: TowlineEvictionSuppressed
        expr: max(towline_bindings_eviction_suppressed) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} workloads cannot leave a failed cluster"
          description: "Each binding's EvictionSuppressed condition says why. Mend the cluster, or let the policy use another."
      - alert: TowlineBindingsDegraded
        expr: max(towline_bindings_degraded) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} bindings are past their progress deadline"
          description: "`kubectl get rb,crb -A -o wide` says what each waits for."
      - alert: TowlineDrift
        expr: max(towline_bindings_drifted) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} bindings have drift that is not put right"
          description: "Each binding's status.placementStatuses lists the fields."
      - alert: TowlineCertificateExpiring
        expr: max by (member) (towline_cluster_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.member }} expires within 30 days"
          description: "It renews only while its agent is connected and can write its Secret. Once it has expired, the agent must join again."
      - alert: TowlineCAExpiring
        expr: min(towline_hub_ca_expiry_timestamp_seconds) - time() < 90 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The hub's CA expires within 90 days"
          description: "The hub does not replace a CA that you supplied. Run `towline ca rotate`."
      - alert: TowlineDeliverySlow
        expr: histogram_quantile(0.99, sum by (le) (rate(towline_hub_delivery_seconds_bucket[10m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Agents take more than 30 s to answer a change"
          description: "Look for a slow link, or a slow API server or webhook on a member."
      - alert: TowlineQueueBacklog
        expr: max by (queue) (min_over_time(towline_hub_queue_depth[10m])) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The hub's {{ $labels.queue }} queue does not drain"
          description: "The hub's API server is probably slow."
      - alert: TowlineRefusals
        expr: sum by (limit) (rate(towline_hub_refusals_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Callers keep going past the limit on {{ $labels.limit }}"
          description: "The hub's log names the cluster or the address."
