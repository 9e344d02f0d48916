# Add to compose.yaml on a machine with the NVIDIA Container Toolkit. The four services share one GPU.
x-gpu: &gpu
  image: ${HISTOLOOP_GPU_IMAGE:-histoloop:gpu}
  environment:
    HISTOLOOP_DEVICE: cuda
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu]}

services:
  features:
    <<: *gpu
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: {FLAVOUR: gpu, BASE: null}
  inference: *gpu
  generative: *gpu
  cells: *gpu
