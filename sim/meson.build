# What unit tests and fuzzers link too.
sim_sources = files(
  'connect/check.c',
  'connect/clock.c',
  'connect/connect.c',
  'connect/consumer.c',
  'connect/station.c',
  'check/answers.c',
  'check/checker.c',
  'check/history.c',
  'check/service.c',
  'check/traffic.c',
  'run/connections.c',
  'run/daemon.c',
  'run/expect.c',
  'run/lazy.c',
  'run/neighbours.c',
  'run/preload.c',
  'run/queue_pairs.c',
  'run/results.c',
  'run/run.c',
  'run/size.c',
  'run/trace.c',
  'run/workload.c',
  'fabric/addresses.c',
  'fabric/datagram.c',
  'fabric/fabric.c',
  'fabric/fat_tree.c',
  'fabric/faults.c',
  'fabric/groups.c',
  'fabric/host_set.c',
  'fabric/routes.c',
  'fabric/sa_answer.c',
  'fabric/sa_members.c',
  'fabric/sa_paths.c',
  'fabric/sa_service.c',
  'fabric/topology.c',
  'fabric/topology_formats.c',
  'fabric/topology_reader.c',
  'fabric/wire.c',
  'input.c',
  'report/chart.c',
  'report/page.c',
  'report/pcap.c',
  'report/record.c',
  'scenario/connection_statements.c',
  'scenario/daemon_statements.c',
  'scenario/fabric_statements.c',
  'scenario/header_statements.c',
  'scenario/scenario.c',
  'scenario/statement.c',
  'scenario/words.c',
)

# What only the program needs.
sim_program_sources = files(
  'main.c',
  'outputs.c',
  'run_command.c',
  'search/generate.c',
  'search/shrink.c',
  'search/sweep.c',
  'search_command.c',
  'topology_command.c',
)

sim_program_dependencies = [
  jansson,
]

subdir('live')

sim_library = static_library('ibway-sim', sim_sources, dependencies: [engine, jansson])
sim = declare_dependency(link_with: sim_library, dependencies: [engine, jansson])

sim_program = executable('ibway-sim', sim_program_sources,
  dependencies: [sim, sim_program_dependencies],
  install: true)
