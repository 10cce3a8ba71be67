engine_sources = files(
  'config/addresses.c',
  'config/options.c',
  'config/routes.c',
  'config/text.c',
  'core/addr.c',
  'core/codes.c',
  'config/hostlist.c',
  'core/timers.c',
  'cm/calls.c',
  'cm/cm.c',
  'cm/connection.c',
  'cm/containers.c',
  'cm/output.c',
  'cm/paths.c',
  'cm/receive.c',
  'cm/requests.c',
  'endpoint/connection.c',
  'endpoint/connector.c',
  'endpoint/endpoint.c',
  'endpoint/service.c',
  'wire/acm.c',
  'wire/cm.c',
  'wire/kernel.c',
  'wire/client.c',
  'wire/sa.c',
)

engine_library = static_library('ibway', engine_sources,
  c_args: '-DIBWAY_VERSION="@0@"'.format(meson.project_version()),
  include_directories: [public_headers, private_headers],
  dependencies: glib,
  pic: true,
  install: true)

engine = declare_dependency(link_with: engine_library,
  include_directories: [public_headers, private_headers],
  dependencies: glib)

import('pkgconfig').generate(engine_library,
  description: 'InfiniBand path resolution and connection management as pure state machines')
