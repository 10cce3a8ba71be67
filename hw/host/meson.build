host_dependencies = [hw_loop, dependency('libnl-route-3.0', include_type: 'system')]

host_library = static_library('ibway-host',
  'addresses.c', 'changes.c', 'host.c', 'kernel.c', 'neighbours.c', 'probes.c', 'routes.c',
  'rtnetlink.c',
  dependencies: host_dependencies)

hw_host = declare_dependency(link_with: host_library, dependencies: host_dependencies)
