self-hosted-runner:
  labels: [gpu, large]
