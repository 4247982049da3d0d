{{- $name := include "coordinator.name" . }}
{{- $job := printf "%s/%s" .Release.Namespace $name }}
{{- $labels := merge (include "coordinator.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: { name: {{ $name }}, labels: {{ toJson $labels }} }
spec:
  selector:
    matchLabels: {{- include "coordinator.labels" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ $job }} }
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: { name: {{ $name }}, labels: {{ toJson $labels }} }
spec: {{- .Files.Get "rules/coordinator.yaml" | replace `job="feditd-coordinator"` (printf `job="%s"` $job) | nindent 2 }}
{{- end }}
