# A migration that fails stops the upgrade while the old pods still run. A new site's pods create its tables.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "feditd.name" . }}-migration
  labels: {{- include "feditd.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "feditd.labels" . | nindent 8 }}
        app.kubernetes.io/component: migration
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "feditd.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migration
          image: "{{ .Values.image.repository }}:{{ include "feditd.tag" . }}"
          {{- include "feditd.container" . | nindent 10 }}
          command: [feditd, migrate]
          workingDir: /tmp
          env:
            - { name: FEDITD_DATABASE, valueFrom: { secretKeyRef: {{ toJson .Values.secrets.database }} } }
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson .Values.migration.resources }}
          volumeMounts: {{ append .Values.volumeMounts (dict "name" "scratch" "mountPath" "/tmp") | toJson }}
      volumes: {{ append .Values.volumes (dict "name" "scratch" "emptyDir" dict) | toJson }}
