{{/* Templates about one component take (list $ NAME); the others take $. */}}

{{/* A StatefulSet's name may have 52 characters, and "-orchestrator" takes 13. */}}
{{- define "histoloop.prefix" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-histoloop") (contains "histoloop" .Release.Name) -}}
{{- if gt (len $name) 39 -}}
{{- $name = printf "%s-%s" (trunc 32 $name) (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "histoloop.name" -}}
{{ include "histoloop.prefix" (first .) }}-{{ last . }}
{{- end -}}

{{- define "histoloop.host" -}}
{{ include "histoloop.name" . }}.{{ (first .).Release.Namespace }}.svc.{{ (first .).Values.clusterDomain }}
{{- end -}}

{{- define "histoloop.publicHost" -}}
{{ (urlParse .Values.publicUrl).hostname }}
{{- end -}}

{{- define "histoloop.workers" -}}
features inference outliers generative cells
{{- end -}}

{{- define "histoloop.downloaders" -}}
features inference cells
{{- end -}}

{{- define "histoloop.components" -}}
orchestrator gateway {{ include "histoloop.workers" . }}
{{- if .Values.minio.enabled }} minio{{ end }}
{{- if .Values.postgresql.enabled }} postgresql{{ end }}
{{- end -}}

{{- define "histoloop.port" -}}
{{ get (dict "gateway" 8443 "minio" 9000 "postgresql" 5432) (last .) | default 7000 }}
{{- end -}}

{{- define "histoloop.hospitalPorts" -}}
{{- range $name, $port := .Values.hospital.ports }}
{{- if $port }}
{{ $name }}: {{ $port }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "histoloop.selector" -}}
app.kubernetes.io/name: histoloop
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "histoloop.metadata" -}}
{{- $root := first . -}}
name: {{ include "histoloop.name" . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "histoloop.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end -}}

{{/* Takes (list $ KEY). */}}
{{- define "histoloop.secret" -}}
{{- $values := (first .).Values -}}
{{- $key := last . -}}
{{- $name := $values.secrets.existingSecret | default (include "histoloop.name" (list (first .) "secrets")) -}}
{{- if and (hasPrefix "s3-" $key) (not $values.minio.enabled) -}}
{{- $name = $values.externalS3.existingSecret -}}
{{- else if and (eq $key "database-password") (not $values.postgresql.enabled) -}}
{{- $name = $values.externalDatabase.existingSecret -}}
{{- else if eq $key "oidc-client-secret" -}}
{{- $name = $values.oidc.existingSecret -}}
{{- end -}}
valueFrom: {secretKeyRef: {name: {{ quote $name }}, key: {{ $key }}}}
{{- end -}}

{{/* Takes (list $ NAME USER). */}}
{{- define "histoloop.podSettings" -}}
{{- $root := first . -}}
{{- $name := index . 1 -}}
{{- $own := get $root.Values $name -}}
{{- $tolerations := $own.tolerations -}}
automountServiceAccountToken: false
{{- /* A release named histoloop would otherwise fill the environment with HISTOLOOP_ variables. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
  {{- if and $root.Values.slides.supplementalGroups (has $name (list "orchestrator" "features")) }}
  supplementalGroups: {{ toJson $root.Values.slides.supplementalGroups }}
  {{- end }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- if $own.gpus }}
{{- $tolerations = append $tolerations (dict "key" $root.Values.gpu.resource "operator" "Exists" "effect" "NoSchedule") }}
{{- with $root.Values.gpu.runtimeClassName }}
runtimeClassName: {{ quote . }}
{{- end }}
{{- end }}
{{- with $own.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "histoloop.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Takes a component's storage values. */}}
{{- define "histoloop.claim" -}}
volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: {{ .size }}}}
      {{- with .className }}
      storageClassName: {{ quote . }}
      {{- end }}
{{- end -}}
