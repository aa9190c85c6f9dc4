# Alert rules for Isthmus gateways: see docs/metrics.md. Only IsthmusDown depends on the job's name.
groups:
  - name: isthmus
    rules:
      - alert: IsthmusDown
        expr: up{job="isthmus"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The gateway at {{ $labels.instance }} does not answer. Read its log."

      - alert: IsthmusRestarting
        expr: changes(isthmus_start_time_seconds[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "The gateway keeps restarting. Read its log."

      - alert: IsthmusReloadFailed
        expr: isthmus_last_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The gateway does not run what its file says. `isthmus reload --dry-run` says why."

      - alert: IsthmusPortDown
        expr: isthmus_port_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Port {{ $labels.port }} is down. Run `isthmus show ports`."

      # A port that is down takes all its interfaces along, and has an alert of its own.
      - alert: IsthmusInterfaceDown
        expr: isthmus_interface_up == 0 unless on (job, instance, port) isthmus_port_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Interface {{ $labels.interface }} is down. `isthmus show interfaces` says why."

      # A drain that is forgotten leaves the other gateway without a backup.
      - alert: IsthmusFailoverUnavailable
        expr: isthmus_failover_state{state=~"fault|drained"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Failover group {{ $labels.group }} is in state {{ $labels.state }}. Run `isthmus show failover`."

      - alert: IsthmusFailoverFlapping
        expr: increase(isthmus_failover_takeovers_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Failover group {{ $labels.group }} keeps changing its master. Read both gateways' logs."

      - alert: IsthmusSubnetAdministratorSilent
        expr: isthmus_sa_silent == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Port {{ $labels.port }} gets no new paths or groups. Check the subnet manager."

      - alert: IsthmusSubnetAdministratorSlow
        expr: histogram_quantile(0.9, rate(isthmus_sa_latency_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of port {{ $labels.port }}'s requests take over 0.5 s. Check the subnet manager."

      - alert: IsthmusJoinsFailing
        expr: |
          sum without (result) (rate(isthmus_multicast_joins_total{result!="joined"}[5m]))
            > sum without (result) (rate(isthmus_multicast_joins_total{result="joined"}[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most joins of {{ $labels.interface }} fail. Run `isthmus show multicast`."

      - alert: IsthmusOverloadDrops
        expr: |
          rate(isthmus_dropped_packets_total{
            reason=~"device_rx_missed|tx_queue_full|handover_full|no_buffer|control_ring_full|command_ring_full"
          }[5m]) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Packets are lost as {{ $labels.reason }}. Run `isthmus top`."

      - alert: IsthmusDamagedPackets
        expr: rate(isthmus_dropped_packets_total{reason=~"bad_icrc|bad_vcrc|device_rx_error|completion_error"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Packets are lost as {{ $labels.reason }}. Check cables and adapters."

      - alert: IsthmusAddressConflict
        expr: rate(isthmus_dropped_packets_total{reason="address_conflict"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Another station claims one of the gateway's addresses. The log names it."

      - alert: IsthmusNeighborTableFull
        expr: isthmus_table_entries{table="neighbors"} / isthmus_table_limit > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The neighbour table is over 90% full. Raise `neighbor-cache.size`."

      - alert: IsthmusKernelTableFull
        expr: max_over_time(isthmus_kernel_table_overflow[5m]) == 1
        labels: {severity: critical}
        annotations:
          summary: "VRF {{ $labels.vrf }} ignores routes, as its kernel table has too many. Export fewer to it."

      - alert: IsthmusBuffersLow
        expr: isthmus_port_buffers_in_use / isthmus_port_buffers > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 90% of port {{ $labels.port }}'s buffers are in use. Run `isthmus top`."

      - alert: IsthmusConnectionLimit
        expr: isthmus_rc_connections / isthmus_rc_connection_limit > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Interface {{ $labels.interface }} has over 90% of its connections. Raise `max-connections`."

      - alert: IsthmusRetransmissions
        expr: rate(isthmus_rc_retransmissions_total[5m]) / rate(isthmus_port_tx_packets_total[5m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of port {{ $labels.port }}'s packets are sent again. Look for loss in the fabric."

      # A worker with small bursts has room, however busy it seems.
      - alert: IsthmusWorkerSaturated
        expr: |
          rate(isthmus_worker_busy_seconds_total[5m]) > 0.9
            and rate(isthmus_worker_packets_total[5m]) / rate(isthmus_worker_bursts_total[5m]) > 24
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} is saturated. Add to `cpus.workers`."
