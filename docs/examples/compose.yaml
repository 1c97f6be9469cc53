# SUME_API_KEY=… docker compose up --build
services:
  # Put your own app here. It finds the sidecar at http://127.0.0.1:7863.
  app:
    image: python:3.13-slim
    command: [sh, -c, "python /submit.py order-77; sleep infinity"]
    init: true
    volumes:
      - ./submit.py:/submit.py:ro

  sume-once:
    build: ../..
    # Sume's clients take plain HTTP only on loopback, so the two share one network namespace.
    network_mode: service:app
    depends_on:
      app: { condition: service_started, restart: true }
    environment:
      SUME_API_KEY: ${SUME_API_KEY:?Set SUME_API_KEY}
    volumes:
      - sume-once:/data
    restart: unless-stopped
    # Longer than ONCE_SEND_TIMEOUT, so that a send under way can finish.
    stop_grace_period: 75s
    # The cap that docs/settings.md states.
    mem_limit: 1g
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  sume-once:
