sessions:
  listen: 127.0.0.1:22121
  hash: fnv1a_64
  distribution: ketama
  auto_eject_hosts: true
  redis: true
  servers:
    - 10.0.1.11:6379:1 cache-1
    - 10.0.1.12:6379:1 cache-2
    - 10.0.1.13:6379:1 cache-3
    - 10.0.1.14:6379:1 cache-4
    - 10.0.1.15:6379:2 cache-5
    - 10.0.1.16:6379:2 cache-6
    - 10.0.1.17:6379:1 cache-7
    - 10.0.1.18:6379:1 cache-8
