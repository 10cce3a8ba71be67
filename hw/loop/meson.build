loop_library = static_library('ibway-loop', 'log.c', 'loop.c', 'workers.c',
  dependencies: [engine, dependency('threads')],
  gnu_symbol_visibility: 'hidden',
  pic: true)

hw_loop = declare_dependency(link_with: loop_library, dependencies: [engine, dependency('threads')])
