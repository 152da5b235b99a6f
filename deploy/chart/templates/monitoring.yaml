{{- if .Values.monitoring.enabled }}
{{- $name := include "cloudhook.name" . }}
{{- $labels := merge (include "cloudhook.labels" . | fromYaml) .Values.monitoring.labels | toYaml }}
apiVersion: v1
kind: Service
metadata:
  {{- include "cloudhook.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "cloudhook.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.port }}, targetPort: https}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "cloudhook.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      {{- with .Values.monitoring.tokenSecret }}
      authorization: {credentials: {name: {{ quote . }}, key: token}}
      {{- else }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      # Like upstream's, the program makes its own certificate.
      tlsConfig: {insecureSkipVerify: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
