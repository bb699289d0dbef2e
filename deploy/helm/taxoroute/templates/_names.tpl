{{/* Short enough for the suffixes of a CronJob's jobs. */}}
{{- define "taxoroute.name" -}}
{{- ternary .Release.Name (printf "%s-taxoroute" .Release.Name) (contains "taxoroute" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "taxoroute.labels" -}}
app.kubernetes.io/name: taxoroute
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ "ledger"). For outputs and labels, it may give several names with commas. */}}
{{- define "taxoroute.topic" -}}
{{- get (first .).Values.settings (printf "%s-topic" (last .)) | default (include "taxoroute.defaultTopic" .) -}}
{{- end }}

{{- define "taxoroute.defaultTopic" -}}
{{- printf "%s.%s" (get (first .).Values.settings "app-id") (last . | replace "outputs" "model-outputs") -}}
{{- end }}

{{/* Empty for the namespace's default. Values that were reused from an older chart lack the key. */}}
{{- define "taxoroute.serviceAccount" -}}
{{- $account := .Values.serviceAccount | default dict -}}
{{- if and $account.annotations (not $account.create) -}}
{{- fail "serviceAccount.annotations would be ignored: set serviceAccount.create, or annotate your own account and leave them out" -}}
{{- end -}}
{{- if $account.name -}}
{{- $account.name -}}
{{- else if $account.create -}}
{{- include "taxoroute.name" . -}}
{{- end -}}
{{- end }}

{{/* Empty unless the user chose a count. Helm does not tell a chosen 6 from the default. */}}
{{- define "taxoroute.chosenPartitions" -}}
{{- if or .Values.exactPartitions (ne (int .Values.partitions) 6) -}}
{{- int .Values.partitions -}}
{{- end -}}
{{- end }}

{{- define "taxoroute.strimziVersion" -}}
kafka.strimzi.io/{{ .Values.strimzi.apiVersion | default "v1" }}
{{- end }}

{{- define "taxoroute.milliseconds" -}}
{{- $unit := regexFind "[a-z]" . -}}
{{- mul (trimSuffix $unit . | atoi) (get (dict "s" 1 "m" 60 "h" 3600 "d" 86400 "w" 604800) $unit) 1000 -}}
{{- end }}
