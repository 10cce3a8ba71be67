loop_library = static_library('ibway-loop', 'loop.c', 'log.c',
  dependencies: engine,
  gnu_symbol_visibility: 'hidden',
  pic: true)

hw_loop = declare_dependency(link_with: loop_library, dependencies: engine)
