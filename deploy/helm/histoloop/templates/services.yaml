{{- range $name := include "histoloop.components" . | splitList " " }}
{{- $it := list $ $name }}
{{- $service := (get $.Values $name).service }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "histoloop.metadata" $it | nindent 2 }}
  {{- with ($service).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- if $service }}
  type: {{ $service.type }}
  {{- else }}
  {{- /* The orchestrator spreads its calls itself, as one virtual address would pin them all to one replica. */}}
  clusterIP: None
  {{- end }}
  selector:
    {{- include "histoloop.selector" $it | nindent 4 }}
  ports:
    - port: {{ include "histoloop.port" $it }}
      targetPort: service
      {{- if eq $name "gateway" }}
      name: https
      appProtocol: https
      {{- else }}
      name: tls
      {{- end }}
{{- end }}
