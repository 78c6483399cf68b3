# Gives the Ray node this machine's cards, which a recipe then names in compute.accelerator:
#   TORCH=cu126 docker compose -f compose.yaml -f gpus.yaml up --build
services:
  ray-node:
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
