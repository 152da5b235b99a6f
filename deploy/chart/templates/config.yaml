apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cloudhook.metadata" . | nindent 2 }}
data:
  config.yaml: |
    apiVersion: cloudhook.dev/v1alpha1
    kind: Config
    modes:
      {{- include "cloudhook.modes" . | trim | nindent 6 }}
    {{- with .Values.config }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
