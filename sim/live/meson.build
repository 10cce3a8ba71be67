# Both the server and programs carry out work requests.
datapath_sources = files(
  'datapath/buffers.c',
  'datapath/completions.c',
  'datapath/ring.c',
  'datapath/tables.c',
  'datapath/transfer.c',
  'datapath/work.c',
)

# It enters programs that have no sanitizer, so it never has one itself. It defines functions of the
# C library under their plain names, which the two macros would change.
shared_module('ibway-live',
  datapath_sources,
  'preload/descriptors.c',
  'preload/doorbell.c',
  'preload/files.c',
  'preload/ipoib.c',
  'preload/lacking.c',
  'preload/link.c',
  'preload/mappings.c',
  'preload/netlink.c',
  'preload/polling.c',
  'preload/uverbs.c',
  c_args: ['-fno-sanitize=all', '-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS'],
  override_options: ['b_sanitize=none', 'b_coverage=false'],
  gnu_symbol_visibility: 'hidden',
  include_directories: [public_headers, private_headers],
  dependencies: [dependency('threads'), cc.find_library('dl', required: false),
                 ibverbs.partial_dependency(compile_args: true)],
  install: true,
  install_dir: get_option('libdir') / 'ibway')

places = []
foreach option : ['prefix', 'bindir', 'sbindir', 'libdir']
  places += '-D@0@="@1@"'.format(option.to_upper(), get_option(option))
endforeach

sim_program_sources += datapath_sources + files(
  'client.c',
  'connections.c',
  'daemons.c',
  'files.c',
  'kernel/adapter.c',
  'kernel/calls.c',
  'kernel/cm_addresses.c',
  'kernel/cm_connections.c',
  'kernel/cm_groups.c',
  'kernel/cm_id.c',
  'kernel/cm_queries.c',
  'kernel/connected.c',
  'kernel/context.c',
  'kernel/datagrams.c',
  'kernel/device.c',
  'kernel/file.c',
  'kernel/kernel.c',
  'kernel/mad.c',
  'kernel/manager.c',
  'kernel/memory.c',
  'kernel/objects.c',
  'kernel/process.c',
  'kernel/qp.c',
  'kernel/qp_commands.c',
  'kernel/qp_modify.c',
  'kernel/queues.c',
  'kernel/rdma_cm.c',
  'kernel/sa_client.c',
  'kernel/sending.c',
  'kernel/strict.c',
  'kernel/sysfs.c',
  'kernel/umad.c',
  'kernel/uverbs.c',
  'kernel/windows.c',
  'loop.c',
  'mounts.c',
  'namespaces.c',
  'network.c',
  'orders.c',
  'outside_sa.c',
  'server.c',
  'statements.c',
  'status.c',
  'system.c',
  'with.c',
)

sim_program_dependencies += declare_dependency(
  compile_args: places,
  dependencies: [dependency('libnl-route-3.0', include_type: 'system'),
                 ibverbs.partial_dependency(compile_args: true)])
