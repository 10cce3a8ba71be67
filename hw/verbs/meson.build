# XDR links need a wider field than older headers have.
verbs_args = []
if cc.has_member('struct ibv_port_attr', 'active_speed_ex',
                 prefix: '#include <infiniband/verbs.h>', dependencies: ibverbs)
  verbs_args += '-DHAVE_ACTIVE_SPEED_EX'
endif

verbs_dependencies = [hw_loop, ibverbs, ibumad, dependency('threads')]

verbs_library = static_library('ibway-verbs',
  'device.c', 'handles.c', 'port.c', 'queue.c', 'sa.c', 'verbs.c', 'workers.c',
  c_args: verbs_args,
  dependencies: verbs_dependencies)

hw_verbs = declare_dependency(link_with: verbs_library, dependencies: verbs_dependencies)
