{{- if .Values.hospital.enabled }}
{{- $it := list . "hospital" }}
{{- $own := .Values.hospital }}
{{- $ports := include "histoloop.hospitalPorts" . | fromYaml }}
{{- $settings := dict
  "HOME" "/scratch"
  "TMPDIR" "/tmp"
  "HISTOLOOP_WORKSPACE" (printf "grpcs://%s:7000" (include "histoloop.host" (list . "orchestrator")))
  "HISTOLOOP_TLS_CA" "/etc/histoloop/ca.crt"
  "HISTOLOOP_MONITOR_LISTEN" "0.0.0.0:9090"
}}
---
{{- /* Unlike a Deployment, this never starts a second pod while the first may still run. */}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "histoloop.metadata" $it | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "histoloop.name" $it }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "histoloop.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "histoloop.selector" $it | nindent 8 }}
      annotations:
        {{- include "histoloop.tlsChecksum" (list . "ca") | nindent 8 }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      {{- include "histoloop.podSettings" (append $it 10001) | nindent 6 }}
      containers:
        - name: hospital
          args: [hospital, run, /site/site.toml]
          {{- include "histoloop.image" $it | nindent 10 }}
          envFrom:
            - secretRef: {name: {{ quote $own.envSecret }}}
          env:
            {{- range $variable, $value := merge $settings .Values.extraEnv }}
            - {name: {{ quote $variable }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            {{- range $name, $port := $ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
            - {name: monitor, containerPort: 9090}
          {{- include "histoloop.probes" . | nindent 10 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/histoloop, readOnly: true}
            - {name: site, mountPath: /site, readOnly: true}
            - {name: scratch, mountPath: /scratch}
            - {name: tmp, mountPath: /tmp}
            {{- if $ports.receiver }}
            - {name: data, mountPath: /spool}
            {{- end }}
      volumes:
        - name: tls
          projected:
            sources:
              {{- include "histoloop.authority" (list . "ca.crt") | nindent 14 }}
        - name: site
          secret: {secretName: {{ quote $own.siteSecret }}, defaultMode: 288}
        - {name: scratch, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  {{- if $ports.receiver }}
  {{- include "histoloop.claim" $own.storage | nindent 2 }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "histoloop.metadata" $it | nindent 2 }}
  {{- with $own.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $own.service.type }}
  {{- if ne $own.service.type "ClusterIP" }}
  {{- /* The site file admits callers by their addresses, which the default would replace with a node's. */}}
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "histoloop.selector" $it | nindent 4 }}
  ports:
    {{- range $name, $port := $ports }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
{{- end }}
