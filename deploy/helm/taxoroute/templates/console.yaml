{{- /* In brackets, since `helm upgrade --reuse-values` from an older chart brings no `console`. */}}
{{- if (.Values.console).enabled }}
{{- $console := .Values.console }}
{{- $name := printf "%s-console" (include "taxoroute.name" .) }}
{{- $storage := required "set console.storage, or upgrade with --reset-then-reuse-values" $console.storage }}
{{- include "taxoroute.checkConsole" . -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "taxoroute.labels" . | nindent 4 }}
spec:
  replicas: {{ $console.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "taxoroute.labels" . | nindent 6 }}
      app.kubernetes.io/component: console
  template:
    {{- include "taxoroute.pod" (dict "root" . "component" "console" "args" (list "console") "resources" $console.resources) | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $console.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $storage }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "taxoroute.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "taxoroute.labels" . | nindent 4 }}
    app.kubernetes.io/component: console
  ports:
    - {name: http-console, port: 9465, targetPort: console}
{{- $ingress := $console.ingress | default dict }}
{{- if $ingress.enabled }}
{{- $host := required "set console.ingress.host" $ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "taxoroute.labels" . | nindent 4 }}
  annotations: {{ $ingress.annotations | default dict | toJson }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if ne $ingress.tls false }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with $ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- else if $ingress.tlsSecret }}
  {{- fail "console.ingress.tlsSecret would not be used: set console.ingress.tls to true" }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: {{ $ingress.path | default "" | trimSuffix "/" | default "/" | quote }}
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {name: http-console}}
{{- end }}
{{- end }}
