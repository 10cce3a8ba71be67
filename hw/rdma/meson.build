# XDR links need a wider field than older headers have.
rdma_args = []
if cc.has_member('struct ibv_port_attr', 'active_speed_ex',
                 prefix: '#include <infiniband/verbs.h>', dependencies: ibverbs)
  rdma_args += '-DHAVE_ACTIVE_SPEED_EX'
endif

rdma_dependencies = [hw_loop, ibverbs, ibumad]

rdma_library = static_library('ibway-rdma',
  'adapters.c', 'device.c', 'handles.c', 'mad.c', 'port.c', 'queue.c', 'served_port.c',
  c_args: rdma_args,
  dependencies: rdma_dependencies,
  gnu_symbol_visibility: 'hidden',
  pic: true)

hw_rdma = declare_dependency(link_with: rdma_library, dependencies: rdma_dependencies)
