{{- if .Values.strimzi.users }}
{{- $prefix := printf "%s." (get .Values.settings "app-id") }}
{{- $write := list "Write" "DescribeConfigs" }}
{{- $users := dict
  "worker" (dict "outputs" (list "Read") "labels" (list "Read") "config" (list "Read" "DescribeConfigs") "ledger" (append $write "Read") "triage" $write "dead-letters" $write "audit" $write "reassignments" (list "Read" "DescribeConfigs"))
  "publisher" (dict "outputs" (list "Read") "labels" (list "Read") "config" (append $write "Read")) }}
{{- if (.Values.tuner).enabled }}
{{- $_ := set $users "tuner" (dict "config" (append $write "Read") "ledger" (list "Read" "DescribeConfigs")) }}
{{- end }}
{{- $read := list "Read" "DescribeConfigs" }}
{{- if (.Values.console).enabled }}
{{- $_ := set $users "console" (dict "outputs" (list "Read") "labels" (list "Read") "config" (append $write "Read") "ledger" $read "triage" $read "audit" $read "dead-letters" $read "reassignments" (append $write "Read")) }}
{{- end }}
{{- $departments := get .Values.settings "department-prefix" | default (print $prefix "dept.") }}
{{- range $user, $topics := $users }}
---
apiVersion: {{ include "taxoroute.strimziVersion" $ }}
kind: KafkaUser
metadata:
  name: {{ include "taxoroute.name" $ }}-{{ $user }}
  labels:
    {{- include "taxoroute.labels" $ | nindent 4 }}
    strimzi.io/cluster: {{ required "set strimzi.cluster" $.Values.strimzi.cluster | quote }}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      {{- if eq $user "console" }}
      {{- /* It joins no group. Kafka's client looks up `reader` all the same. */}}
      {{- range list "router" "scorer" "tuner" "reader" }}
      - resource: {type: group, name: {{ print $prefix . | quote }}, patternType: literal}
        operations: [Describe]
      {{- end }}
      {{- else }}
      - resource: {type: group, name: {{ quote $prefix }}, patternType: prefix}
        operations: [Read]
      {{- end }}
      {{- range $role, $operations := $topics }}
      {{- range include "taxoroute.topic" (list $ $role) | splitList "," | uniq }}
      - resource: {type: topic, name: {{ quote . }}, patternType: literal}
        operations: {{ toJson $operations }}
      {{- end }}
      {{- end }}
      {{- if eq $user "worker" }}
      - resource: {type: transactionalId, name: {{ quote $prefix }}, patternType: prefix}
        operations: [Write]
      {{- else if eq $user "console" }}
      - resource: {type: transactionalId, name: {{ print $prefix "console.journal" | quote }}, patternType: literal}
        operations: [Write]
      - resource: {type: topic, name: {{ include "taxoroute.consoleTopic" $ | quote }}, patternType: literal}
        operations: {{ append $write "Read" | toJson }}
      - resource: {type: topic, name: {{ print (include "taxoroute.consoleTopic" $) "-open" | quote }}, patternType: literal}
        operations: {{ append $write "Read" | toJson }}
      - resource: {type: topic, name: {{ include "taxoroute.consoleLabelsTopic" $ | quote }}, patternType: literal}
        operations: {{ toJson $write }}
      {{- end }}
      {{- with get (dict "worker" $write "console" (list "Read")) $user }}
      {{- $operations := toJson . }}
      - resource: {type: topic, name: {{ quote $departments }}, patternType: prefix}
        operations: {{ $operations }}
      {{- range concat ($.Values.strimzi.destinations | default list) ($.Values.strimzi.triageDestinations | default list) | uniq }}
      - resource: {type: topic, name: {{ quote . }}, patternType: literal}
        operations: {{ $operations }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
