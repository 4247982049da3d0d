{{- range $role, $own := .Values.roles }}
{{- if and $own.replicas $own.scaling }}
{{- $name := printf "%s-%s" (include "feditd.name" $) $role }}
{{- if eq $.Values.autoscaling.by "keda" }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- include "feditd.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: { name: {{ $name }} }
  minReplicaCount: {{ $own.replicas }}
  maxReplicaCount: {{ max $own.replicas $own.scaling.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "autoscaling.prometheus is needed for keda" $.Values.autoscaling.prometheus | quote }}
        query: max(feditd_lag{job="{{ include "feditd.job" $ }}",stage="{{ $role }}"})
        threshold: "{{ int $own.scaling.lag }}"
        ignoreNullValues: "false" # a lag that is not known is not zero
{{- else if eq $.Values.autoscaling.by "hpa" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
  labels: {{- include "feditd.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ $name }} }
  minReplicas: {{ $own.replicas }}
  maxReplicas: {{ max $own.replicas $own.scaling.maxReplicas }}
  metrics:
    - type: External
      external:
        metric:
          name: feditd_lag
          selector:
            matchLabels: { stage: {{ $role }}, service: {{ include "feditd.name" $ }}-metrics }
        target: { type: AverageValue, averageValue: "{{ int $own.scaling.lag }}" }
{{- end }}
{{- end }}
{{- end }}
