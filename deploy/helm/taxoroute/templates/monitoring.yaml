{{- $name := include "taxoroute.name" . }}
{{- $labels := merge (include "taxoroute.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "taxoroute.labels" . | nindent 6 }}
  endpoints:
    {{- range ternary (list "http" "http-console") (list "http") (not (not (.Values.console).enabled)) }}
    - port: {{ . }}
      relabelings:
        # Figures are summed by job, so two namespaces must not share one.
        - {targetLabel: job, replacement: {{ $.Release.Namespace }}/{{ $name }}}
    {{- end }}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  taxoroute.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
