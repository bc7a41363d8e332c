# Two sidecars that learn as one. A gateway mounts socket-1 or socket-2, and joins group 10001.
x-pod: &pod
  build: ..
  image: authroute:0.1.0
  command:
    - serve
    - --listen=unix:/run/authroute/authroute.sock
    - --state-dir=/var/lib/authroute
    - --metrics=0.0.0.0:9464
    - --fleet=redis://valkey:6379
  read_only: true
  restart: unless-stopped

services:
  pod-1:
    <<: *pod
    volumes: ["socket-1:/run/authroute", "state-1:/var/lib/authroute"]
  pod-2:
    <<: *pod
    volumes: ["socket-2:/run/authroute", "state-2:/var/lib/authroute"]
  valkey:
    image: valkey/valkey:8
    restart: unless-stopped

volumes:
  socket-1:
  socket-2:
  state-1:
  state-2:
