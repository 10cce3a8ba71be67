# NAME.c becomes fuzz-NAME, and starts from the files in corpus/NAME if there are any.
fuzz_targets = {
  'datagrams': [engine],
  'resolver': [engine, declare_dependency(sources: '../unit/resolver_shim.c')],
  'hostlist': [engine],
  'sa_model': [sim],
  'scenario': [sim],
  'topology': [sim],
  'kernel': engine,
  'cm': [engine],
  'addresses': [engine],
  'client': [engine],
  'hosts': [engine],
  'options': [engine],
  'routes': [engine],
}

foreach name, dependencies : fuzz_targets
  executable('fuzz-' + name, name + '.c',
    dependencies: dependencies,
    link_args: '-fsanitize=fuzzer')
endforeach
