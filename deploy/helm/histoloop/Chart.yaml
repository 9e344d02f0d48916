apiVersion: v2
name: histoloop
description: Active learning for digital pathology
type: application
version: 0.1.0
appVersion: 0.1.0
# For the sleep before a pod stops.
kubeVersion: ">=1.30.0-0"
