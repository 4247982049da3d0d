{{- with .Values.monitoring }}
{{- if .serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "feditd.name" $ }}
  labels: {{ merge (include "feditd.labels" $ | fromYaml) .labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "feditd.selector" $ | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: http
      interval: 15s
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ include "feditd.job" $ }} }
{{- end }}
{{- if .rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "feditd.name" $ }}
  labels: {{ merge (include "feditd.labels" $ | fromYaml) .labels | toJson }}
spec: {{- $.Files.Get "rules/site.yaml" | replace `job="feditd"` (printf `job="%s"` (include "feditd.job" $)) | nindent 2 }}
{{- end }}
{{- if .dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "feditd.name" $ }}-dashboards
  labels: {{ merge (include "feditd.labels" $ | fromYaml) .dashboardLabels | toJson }}
data: {{- ($.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
