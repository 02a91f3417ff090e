# stoker deploy examples/http-server/endpoint.yaml
# stoker invoke echo --data '{"hello": "world"}'
kind: Endpoint
name: echo
source: .
command: [python3, server.py]
ready_path: /healthz
concurrency: 8
