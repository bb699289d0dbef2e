{{- if .Values.policy }}
{{- $file := ternary "policy.json" "policy.yaml" (not (hasKey (fromJson .Values.policy) "Error")) }}
{{- $args := list "policy" "publish" (printf "/etc/taxoroute/%s" $file) "--if-none" "--author" "helm" }}
{{- with include "taxoroute.chosenPartitions" . }}
{{- $args = concat $args (list "--partitions" .) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "taxoroute.name" . }}-first-policy
  labels: {{- include "taxoroute.labels" . | nindent 4 }}
data:
  {{ $file }}: {{ toJson .Values.policy }}
---
{{- /* No hook: with --wait, hooks run once the workers are ready, and they need a policy for that. */}}
{{- $pod := include "taxoroute.pod" (dict "root" . "component" "first-policy" "args" $args "resources" .Values.publisher.resources) }}
apiVersion: batch/v1
kind: Job
metadata:
  # A job cannot be edited, so any change makes a new one.
  name: {{ include "taxoroute.name" . }}-first-policy-{{ print $pod .Values.policy | sha256sum | trunc 8 }}
  labels: {{- include "taxoroute.labels" . | nindent 4 }}
spec:
  backoffLimit: 10
  template:
    {{- $pod | nindent 4 }}
{{- end }}
