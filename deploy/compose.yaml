services:
  iris-service:
    build: ..
    image: iris-service
    ports: ["127.0.0.1:8000:8000"]
    environment:
      IRIS_TOKEN: ${IRIS_TOKEN:-}
      IRIS_SCORING_TOKEN: # Passed on only if it is set, because a blank one stops the server.
      IRIS_WORKERS: "2"
    volumes: ["store:/data"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  store:
