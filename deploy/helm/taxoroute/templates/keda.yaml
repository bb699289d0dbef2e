{{- if .Values.keda.enabled -}}
{{- /* For MSK's IAM login, KEDA takes the region from the trigger alone. */ -}}
{{- $host := regexFind `\.kafka[\w-]*\.[a-z]+(-[a-z]+)+-\d+\.` (lower .Values.kafka.bootstrapServers) -}}
{{- $region := .Values.keda.awsRegion | default (trimAll "." $host | splitList "." | last) -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "taxoroute.name" . }}-router
  labels: {{- include "taxoroute.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ include "taxoroute.name" . }}-router
  minReplicaCount: {{ .Values.router.replicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  triggers:
    {{- range include "taxoroute.topic" (list . "outputs") | splitList "," | uniq }}
    - type: kafka
      metadata:
        bootstrapServers: {{ quote $.Values.kafka.bootstrapServers }}
        consumerGroup: {{ printf "%s.router" (get $.Values.settings "app-id") | quote }}
        topic: {{ quote . }}
        lagThreshold: {{ int64 $.Values.keda.lagThreshold | quote }}
        {{- with $region }}
        awsRegion: {{ quote . }}
        {{- end }}
      {{- with $.Values.keda.authentication }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
    {{- end }}
{{- end }}
