{{- $name := include "coordinator.name" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "coordinator.labels" . | nindent 4 }}
data:
  site.toml: {{ toJson .Values.siteFile }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "coordinator.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $name }}-metrics
  selector:
    matchLabels: {{- include "coordinator.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "coordinator.labels" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
        fsGroupChangePolicy: OnRootMismatch
        {{- with .Values.runAsUser }}
        runAsUser: {{ int . }}
        runAsGroup: {{ int . }}
        fsGroup: {{ int . }}
        {{- end }}
      initContainers:
        - name: init
          {{- include "coordinator.container" . | nindent 10 }}
          command:
            - sh
            - -c
            - test -f feditd-federation/federation.json || exec feditd federation init "$@"
            - sh
            - {{ required "address is needed: the host:port that sites connect to" .Values.address | quote }}
            {{- include "coordinator.options" .Values.terms | indent 12 }}
      containers:
        - name: coordinator
          {{- include "coordinator.container" . | nindent 10 }}
          command:
            - feditd
            - federation
            - coordinator
            - --listen=0.0.0.0:8471
            - --metrics=0.0.0.0:8472
            {{- include "coordinator.options" .Values.schedule | indent 12 }}
          ports:
            - { name: sites, containerPort: 8471 }
            - { name: metrics, containerPort: 8472 }
          startupProbe: { tcpSocket: { port: sites }, periodSeconds: 3, failureThreshold: 100 }
          readinessProbe: { tcpSocket: { port: sites } }
          livenessProbe: { httpGet: { path: /metrics, port: metrics }, periodSeconds: 15, timeoutSeconds: 10, failureThreshold: 8 }
      volumes:
        - { name: site, configMap: { name: {{ $name }} } }
        - { name: scratch, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: { requests: { storage: {{ quote .Values.storage.size }} } }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "coordinator.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "coordinator.labels" . | nindent 4 }}
  ports:
    - { name: sites, port: {{ .Values.service.port }}, targetPort: sites }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  labels: {{- include "coordinator.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector: {{- include "coordinator.labels" . | nindent 4 }}
  ports:
    - { name: metrics, port: 8472, targetPort: metrics }
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "coordinator.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "coordinator.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - { from: {{ toJson .Values.networkPolicy.sitesFrom }}, ports: [{ port: sites }] }
    {{- with .Values.networkPolicy.metricsFrom }}
    - { from: {{ toJson . }}, ports: [{ port: metrics }] }
    {{- end }}
{{- end }}
