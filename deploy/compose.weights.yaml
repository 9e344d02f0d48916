# Add to compose.yaml on a machine that cannot download weights.
x-weights: &weights
  environment:
    HISTOLOOP_WEIGHTS: /weights
  volumes:
    - type: bind
      source: ${HISTOLOOP_WEIGHTS:?name the folder that histoloop bundle made}
      target: /weights
      read_only: true

services:
  features: *weights
  inference: *weights
  cells: *weights
