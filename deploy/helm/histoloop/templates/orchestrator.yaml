{{- $it := list . "orchestrator" -}}
{{- /* Unlike a Deployment, this never starts a second pod while the first may still run. */ -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "histoloop.metadata" $it | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "histoloop.name" $it }}
  {{- /* With the default, an upgrade cannot replace a pod that never became ready. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "histoloop.selector" $it | nindent 6 }}
  template:
    {{- include "histoloop.pod" $it | nindent 4 }}
