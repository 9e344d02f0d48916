{{- range $name := append (include "histoloop.workers" . | splitList " ") "gateway" }}
{{- $it := list $ $name }}
{{- $own := get $.Values $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "histoloop.metadata" $it | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    {{- /* A new pod would wait for ever for the GPU that the old one holds. */}}
    rollingUpdate: {{ if $own.gpus }}{maxSurge: 0, maxUnavailable: 1}{{ else }}{maxSurge: 1, maxUnavailable: 0}{{ end }}
  selector:
    matchLabels:
      {{- include "histoloop.selector" $it | nindent 6 }}
  template:
    {{- include "histoloop.pod" $it | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "histoloop.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: {{ $own.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "histoloop.selector" $it | nindent 6 }}
{{- with $own.autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (printf "%s.autoscaling.minReplicas is above maxReplicas." $name) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "histoloop.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "histoloop.name" $it }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  {{- if .metrics }}
  metrics: {{ toJson .metrics }}
  {{- else }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
