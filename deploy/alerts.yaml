# Prometheus rules. List this file in `rule_files`, and scrape every replica. docs/monitoring.md describes them.
groups:
  - name: iris-service-drift
    interval: 5m
    rules:
      - record: iris:drift_rows:increase1d
        expr: sum by (job, model, version, feature, bin) (increase(iris_drift_rows_total[1d]))
      - record: iris:drift_training_rows:max
        expr: max by (job, model, version, feature, bin) (iris_drift_training_rows)
      - record: iris:drift_share:ratio1d
        expr: |
          clamp_min(
            iris:drift_rows:increase1d / ignoring (bin) group_left ()
              (sum without (bin) (iris:drift_rows:increase1d) >= 50),
            0.001
          )
      - record: iris:drift_training_share:ratio
        expr: |
          clamp_min(
            iris:drift_training_rows:max / ignoring (bin) group_left sum without (bin) (iris:drift_training_rows:max),
            0.001
          )
      - record: iris:drift_score:1d
        expr: |
          sum without (bin) (
            (iris:drift_share:ratio1d - iris:drift_training_share:ratio)
            * ln(iris:drift_share:ratio1d / iris:drift_training_share:ratio)
          )
      # Scaled by the samples' sizes, the score is about chi-squared. The bound has a p-value below 1% over 51 columns.
      - alert: IrisDrift
        expr: |
          iris:drift_score:1d >= 0.1
          and iris:drift_score:1d
            / (1 / sum without (bin) (iris:drift_rows:increase1d) + 1 / sum without (bin) (iris:drift_training_rows:max))
            > 15 + 2 * count without (bin) (iris:drift_training_rows:max)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'There is drift in {{ or $labels.feature "the prediction" }} of {{ $labels.model }}'

  - name: iris-service-rollouts
    rules:
      - record: iris:version_errors:ratio15m
        expr: |
          sum by (job, model, version) (increase(iris_version_errors_total[15m]))
          / (sum by (job, model, version) (increase(iris_version_requests_total[15m])) >= 50)
      - alert: IrisCanaryErrors
        expr: |
          (iris:version_errors:ratio15m and on (job, model, version) iris_rollout_share > 0)
          > on (job, model) group_left
          0.05 + min by (job, model) (iris:version_errors:ratio15m)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The canary of {{ $labels.model }} fails more requests than the live version
      - alert: IrisShadowFailures
        expr: sum by (job, model, version) (increase(iris_shadow_requests_total{outcome="failed"}[15m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The shadow of {{ $labels.model }} fails requests that the live version answers
