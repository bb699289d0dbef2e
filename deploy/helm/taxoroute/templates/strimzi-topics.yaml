{{- if .Values.strimzi.topics }}
{{- $settings := .Values.settings }}
{{- $life := add (include "taxoroute.milliseconds" (get $settings "label-horizon")) (include "taxoroute.milliseconds" (get $settings "label-wait")) (include "taxoroute.milliseconds" "7d") }}
{{- $byTimeAlone := dict "cleanup.policy" "delete" "retention.bytes" "-1" }}
{{- $roomy := dict "max.message.bytes" (.Values.strimzi.ticketBytes | default 10485760 | int64 | toString) }}
{{- $kept := merge (dict "retention.ms" (.Values.strimzi.ticketRetentionMs | default $life | int64 | toString)) $byTimeAlone }}
{{- $lasting := merge dict $kept $roomy }}
{{- $config := include "taxoroute.topic" (list . "config") }}
{{- $topics := dict
  $config (merge (dict "retention.ms" "-1" "max.message.bytes" "16777216") $byTimeAlone)
  (include "taxoroute.topic" (list . "ledger")) (merge (dict "retention.ms" (toString $life) "message.timestamp.type" "LogAppendTime") $byTimeAlone $roomy) }}
{{- range list "outputs" "labels" "triage" "dead-letters" "audit" "reassignments" }}
{{- $names := include "taxoroute.topic" (list $ .) | splitList "," }}
{{- $default := include "taxoroute.defaultTopic" (list $ .) }}
{{- if not (and (has . (list "outputs" "labels")) (hasKey $settings (printf "%s-topic" .))) }}
{{- $_ := set $topics (first $names) (ternary dict $lasting (has . (list "outputs" "labels"))) }}
{{- else if and (rest $names) (has $default $names) }}
{{- /* A renamed input is someone else's, but the chart's own stays so when others join it. */}}
{{- $_ := set $topics $default dict }}
{{- end }}
{{- end }}
{{- $single := list $config }}
{{- if (.Values.console).enabled }}
{{- $single = append $single (include "taxoroute.consoleTopic" .) }}
{{- $_ := set $topics (last $single) $kept }}
{{- $single = append $single (print (last $single) "-open") }}
{{- $_ := set $topics (last $single) (merge (dict "cleanup.policy" "compact" "max.compaction.lag.ms" "86400000") $roomy) }}
{{- end }}
{{- $departments := list }}
{{- range .Values.strimzi.triageDestinations }}
{{- if not (hasKey $topics .) }}
{{- $departments = append $departments . }}
{{- $_ := set $topics . $lasting }}
{{- end }}
{{- end }}
{{- range .Values.strimzi.destinations }}
{{- if not (hasKey $topics .) }}
{{- $departments = append $departments . }}
{{- $_ := set $topics . $roomy }}
{{- end }}
{{- end }}
{{- $shared := include "taxoroute.chosenPartitions" . | default (div 120 (max 1 (len $departments)) | min 6 | max 1) }}
{{- $existing := dict }}
{{- if $departments }}
{{- range (lookup (include "taxoroute.strimziVersion" .) "KafkaTopic" .Release.Namespace "").items }}
{{- $_ := set $existing .metadata.name (.spec).partitions }}
{{- end }}
{{- end }}
{{- range $topic, $topicConfig := $topics }}
{{- $name := printf "%s-%s" (regexReplaceAll "[^a-z0-9]+" (lower $topic) "-" | trimAll "-") (sha256sum $topic | trunc 6) }}
{{- $partitions := ternary 1 $.Values.partitions (has $topic $single) }}
{{- if has $topic $departments }}
{{- /* Kafka cannot take partitions away, so a topic keeps its own when departments are added. */}}
{{- $partitions = max $shared (get $existing $name | default 1) }}
{{- end }}
---
apiVersion: {{ include "taxoroute.strimziVersion" $ }}
kind: KafkaTopic
metadata:
  name: {{ $name }}
  labels:
    {{- include "taxoroute.labels" $ | nindent 4 }}
    strimzi.io/cluster: {{ required "set strimzi.cluster" $.Values.strimzi.cluster | quote }}
  annotations:
    # Strimzi deletes a topic with its resource. Uninstalling must not delete tickets.
    helm.sh/resource-policy: keep
spec:
  topicName: {{ quote $topic }}
  partitions: {{ $partitions }}
  config: {{ toJson $topicConfig }}
{{- end }}
{{- end }}
