{{- $name := include "feditd.name" . }}
{{- $tag := include "feditd.tag" . }}
{{- range $role, $own := .Values.roles }}
{{- if $own.replicas }}
{{- $scaled := and $own.scaling (ne $.Values.autoscaling.by "none") }}
{{- $resources := deepCopy $own.resources }}
{{- if $own.gpu }}{{ $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" 1)) }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "feditd.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  {{- if not $scaled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  {{- if or $own.gpu (eq $role "follow") }}
  # A second pod could wait for ever for the first one's GPU or volume.
  strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } }
  {{- end }}
  selector:
    matchLabels: {{- include "feditd.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels: {{- include "feditd.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
      annotations: {{ merge (dict "checksum/site" (include "feditd.siteFile" $ | sha256sum)) $.Values.podAnnotations | toJson }}
    spec:
      {{- include "feditd.pod" $ | nindent 6 }}
      {{- with pick $own "nodeSelector" "tolerations" "affinity" "runtimeClassName" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "feditd.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $role }}
      containers:
        - name: {{ $role }}
          image: "{{ $.Values.image.repository }}:{{ if $own.gpu }}{{ $.Values.image.gpuTag | default (printf "%s-cuda" $tag) }}{{ else }}{{ $tag }}{{ end }}"
          {{- include "feditd.container" $ | nindent 10 }}
          command: [feditd, serve, --role={{ $role }}, --host=0.0.0.0, --port=8470{{ if $own.gpu }}, --device=cuda{{ end }}]
          workingDir: /tmp
          env:
            - { name: FEDITD_SITE, value: /etc/feditd/site.toml }
            - { name: FEDITD_LOG_FORMAT, value: {{ $.Values.logFormat }} }
            - { name: FEDITD_KAFKA, value: {{ required "kafka.servers is needed" $.Values.kafka.servers | quote }} }
            {{- range $secret, $place := $.Values.secrets }}
            {{- if or (ne $secret "token") (eq $role "api") }}
            - { name: FEDITD_{{ upper $secret }}, valueFrom: { secretKeyRef: {{ toJson $place }} } }
            {{- end }}
            {{- end }}
            {{- /* Both libraries would otherwise start a thread for each core of the node. */}}
            {{- range tuple "OMP_NUM_THREADS" "POLARS_MAX_THREADS" }}
            - { name: {{ . }}, valueFrom: { resourceFieldRef: { resource: requests.cpu } } }
            {{- end }}
            {{- range $.Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 8470 }
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 3, timeoutSeconds: 3, failureThreshold: 100 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 15, timeoutSeconds: 10, failureThreshold: 8 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 5 }
          resources: {{ toJson $resources }}
          volumeMounts:
            - { name: site, mountPath: /etc/feditd, readOnly: true }
            - { name: scratch, mountPath: /tmp }
            {{- range $.Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - { name: scratch, emptyDir: {} }
        - name: site
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: { name: {{ $name }} }
              {{- with $.Values.kafka }}
              {{- if .ca.name }}
              - secret: { name: {{ quote .ca.name }}, items: [{ key: {{ quote .ca.key }}, path: kafka-ca.pem }] }
              {{- end }}
              {{- if .certificate.name }}
              - secret:
                  name: {{ quote .certificate.name }}
                  items:
                    - { key: {{ quote .certificate.certificateKey }}, path: kafka-client.pem }
                    - { key: {{ quote .certificate.keyKey }}, path: kafka-client.key }
              {{- end }}
              {{- if .sasl.mechanism }}
              - secret: { name: {{ quote .sasl.password.name }}, items: [{ key: {{ quote .sasl.password.key }}, path: kafka-password }] }
              {{- end }}
              {{- end }}
        {{- range $.Values.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "feditd.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "feditd.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
{{- end }}
{{- end }}
