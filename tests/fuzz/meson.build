# NAME.c becomes fuzz-NAME, and starts from the files in corpus/NAME if there are any.
fuzz_targets = {
  'datagrams': [engine],
  'resolver': [engine, declare_dependency(link_with: resolver_shim)],
  'hostlist': [engine],
  'sa_model': [sim],
  'scenario': [sim],
  'topology': [sim],
  'partitions': [sim],
  'qos_policy': [sim],
  'kernel': engine,
  'cm': [engine],
  'addresses': [engine],
  'client': [engine],
  'hosts': [engine],
  'options': [engine],
  'recording': [engine],
  'routes': [engine],
}

# Without libFuzzer they are only compiled, for the compiler's warnings and for clang-tidy.
foreach name, dependencies : fuzz_targets
  build_target('fuzz-' + name, name + '.c',
    target_type: get_option('fuzzers') ? 'executable' : 'static_library',
    dependencies: dependencies,
    link_args: get_option('fuzzers') ? ['-fsanitize=fuzzer'] : [])
endforeach
