# A Prometheus rule file, for a scrape job named wildgate. It is also the `spec` of a PrometheusRule.
groups:
  - name: wildgate
    rules:
      - alert: WildgateDown
        expr: absent(up{job="wildgate"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica of wildgate can be scraped.
          description: Check the Pods, and that the scrape's token has not expired.

      - alert: WildgateReplicaDown
        expr: up{job="wildgate"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: Its clients have to use the other replicas. Read its log.

      - alert: WildgateMembersNotReady
        expr: max by (endpoint, reason) (wildgate_unready_members) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} members are not ready: {{ $labels.reason }}."
          description: "`kubectl get members` names them, as does the log line `an upstream is failing`."

      - alert: WildgateRequestsFailing
        expr: sum(rate(wildgate_requests_total{code=~"5.."}[5m])) / sum(rate(wildgate_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get a 5xx."
          description: Each request's log line has the reason. One member that is down can fail every list across members.

      - alert: WildgateBudgetRefusing
        expr: rate(wildgate_budget_refusals_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} answers lists with 429 for want of memory."
          description: Raise budgetBytes and the memory limit, add replicas, or limit the caller by a traffic rule.

      - alert: WildgateReadsWaiting
        expr: wildgate_budget_waiting_reads > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Reads have waited for memory in {{ $labels.instance }} for 15 minutes."
          description: Lists are slower than they could be. Raise budgetBytes and the memory limit, or add replicas.

      - alert: WildgateWatchCacheTooSmall
        expr: rate(wildgate_watch_cache_evictions_total[10m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The watch cache of {{ $labels.instance }} keeps dropping collections."
          description: >-
            What is dropped is not shared, and has no last-known state in an outage. Raise watchCacheBytes and the memory
            limit, or name large resources in watchCacheExcludes.

      - alert: WildgateServingLastKnownState
        expr: sum(rate(wildgate_watch_cache_last_known_lists_total[10m])) > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: Lists have held the last-known objects of a member that is down for 30 minutes.
          description: Controllers act on objects that may have changed since. `kubectl get members` names the member.

      - alert: WildgateBreakerOpen
        expr: sum by (rule) (rate(wildgate_traffic_rule_hits_total{type="breaker"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "The breaker {{ $labels.rule }} refuses requests."
          description: The log names the caller and the workspace. Change the rule's `reset` to close it by hand.

      - alert: WildgateEventLoopSlow
        expr: nodejs_eventloop_lag_p99_seconds{job="wildgate"} > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is short of CPU."
          description: One process uses one core. Add replicas or workers, or raise the CPU request.
