# Gives boxvet the host's NVIDIA GPUs: docker compose -f compose.yaml -f compose.cuda.yaml run --rm boxvet doctor
services:
  boxvet:
    image: boxvet:cuda
    build:
      args:
        TORCH_BACKEND: cu132
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
