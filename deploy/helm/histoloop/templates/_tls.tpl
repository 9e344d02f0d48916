{{/*
Sets $.certificates, once, so that the Secret and the pods' checksums agree. Every component has a key of its own, so
none can pose as another. The authority's key, which no pod mounts, is kept to sign again when a name changes.
*/}}
{{- define "histoloop.certify" -}}
{{- if not (hasKey . "certificates") -}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "histoloop.name" (list . "tls"))).data | default dict -}}
{{- $days := int .Values.tls.days -}}
{{- if not (hasKey $data "ca.key") -}}
{{- $new := genCA "histoloop authority" $days -}}
{{- $data = dict "ca.crt" (b64enc $new.Cert) "ca.key" (b64enc $new.Key) -}}
{{- end -}}
{{- $authority := buildCustomCert (get $data "ca.crt") (get $data "ca.key") -}}
{{- range $name := include "histoloop.components" . | splitList " " -}}
{{- $service := include "histoloop.name" (list $ $name) -}}
{{- $inNamespace := printf "%s.%s" $service $.Release.Namespace -}}
{{- $hosts := list (include "histoloop.host" (list $ $name)) (print $inNamespace ".svc") $inNamespace $service -}}
{{- if eq $name "orchestrator" -}}
{{- $hosts = concat $hosts (list "localhost" "127.0.0.1") $.Values.tls.apiHosts | uniq -}}
{{- else if eq $name "gateway" -}}
{{- $hosts = append $hosts (include "histoloop.publicHost" $) | uniq -}}
{{- end -}}
{{- $record := join "," $hosts | b64enc -}}
{{- if ne $record (get $data (print $name ".hosts")) -}}
{{- $addresses := list -}}
{{- $names := list -}}
{{- range $hosts -}}
{{- if regexMatch "^[0-9.]+$" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end -}}
{{- end -}}
{{- $new := genSignedCert (print "histoloop " $name) $addresses $names $days $authority -}}
{{- $_ := set $data (print $name ".crt") (b64enc $new.Cert) -}}
{{- $_ = set $data (print $name ".key") (b64enc $new.Key) -}}
{{- $_ = set $data (print $name ".hosts") $record -}}
{{- end -}}
{{- end -}}
{{- $_ := set . "certificates" $data -}}
{{- end -}}
{{- end -}}

{{/* Servers read their certificates when they start, so a new one must replace the pod. */}}
{{- define "histoloop.tlsChecksum" -}}
{{- $root := first . -}}
{{- $certificate := "" -}}
{{- if not $root.Values.tls.existingSecret -}}
{{- include "histoloop.certify" $root -}}
{{- $certificate = get $root.certificates (print (last .) ".crt") -}}
{{- end -}}
checksum/tls: {{ print $certificate $root.Values.tls.caBundle | sha256sum | quote }}
{{- end -}}

{{- define "histoloop.tlsVolume" -}}
{{- $root := first . -}}
{{- $name := last . -}}
{{- $tls := $root.Values.tls -}}
{{- $existing := (get $root.Values $name).tlsSecret | default $tls.existingSecret -}}
{{- $stem := ternary $name "tls" (empty $existing) -}}
{{- $paths := ternary (list "public.crt" "private.key" "CAs/ca.crt") (list "tls.crt" "tls.key" "ca.crt") (eq $name "minio") -}}
- name: tls
  projected:
    {{- /* 0440: PostgreSQL refuses a key that others can read. */}}
    defaultMode: 288
    sources:
      - secret:
          name: {{ $existing | default (include "histoloop.name" (list $root "tls")) | quote }}
          items:
            - {key: {{ $stem }}.crt, path: {{ index $paths 0 }}}
            - {key: {{ $stem }}.key, path: {{ index $paths 1 }}}
      {{- include "histoloop.authority" (list $root (index $paths 2)) | nindent 6 }}
{{- end -}}

{{/* A source of a projected volume. Takes (list $ PATH). */}}
{{- define "histoloop.authority" -}}
{{- $tls := (first .).Values.tls -}}
{{- if and $tls.existingSecret (not $tls.caBundle) -}}
- secret:
    name: {{ quote $tls.existingSecret }}
{{- else -}}
- configMap:
    name: {{ include "histoloop.name" (list (first .) "ca") }}
{{- end }}
    items:
      - {key: ca.crt, path: {{ last . }}}
{{- end -}}
