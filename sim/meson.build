# What unit tests and fuzzers link too.
sim_sources = files(
  'input.c',
)

# What only the program needs.
sim_program_sources = files(
  'main.c',
)

sim_program_dependencies = [
  jansson,
]

sim_library = static_library('ibway-sim', sim_sources, dependencies: [engine, jansson])
sim = declare_dependency(link_with: sim_library, dependencies: [engine, jansson])
