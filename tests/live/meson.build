# Programs that the tests run on the live fabric's hosts.
executable('adapter-probe', 'adapter_probe.c', dependencies: [engine, ibverbs, ibumad])
executable('route-probe', 'route_probe.c', dependencies: dependency('librdmacm'))
shared_module('fake-kernel', 'fake_kernel.c', name_prefix: '')
executable('ledger-probe', 'ledger_probe.c', '../../hw/daemon/ledger.c',
  daemon_shared_sources, dependencies: engine)
executable('locate-probe', 'locate_probe.c', dependencies: hw_connect)
shared_module('fake-faults', 'fake_faults.c', name_prefix: '',
  dependencies: [ibverbs, ibumad, cc.find_library('dl')])
executable('rogue-probe', 'rogue_probe.c',
  dependencies: [engine, ibverbs, ibumad, dependency('librdmacm')])
executable('dying-probe', 'dying_probe.c', dependencies: [engine, ibverbs])
executable('random-verbs', 'random_verbs.c', dependencies: [engine, ibverbs])
executable('random-cm', 'random_cm.c', dependencies: [engine, ibverbs])

mpi = dependency('ompi-c', required: false, include_type: 'system')
if mpi.found()
  executable('allreduce', 'allreduce.c', dependencies: mpi)
endif
